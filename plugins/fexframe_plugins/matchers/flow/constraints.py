"""Per-template quantities that the matcher precomputes."""

import functools

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry import (
    HEAD_CENTRE,
    DeformationSolver,
    find_covered_landmarks,
    get_template_areas,
    interpolate_missing_vertices,
    lengths,
    normalise_vectors,
    vertex_normals,
)
from fexframe.imaging import AzimuthalGrid

_LIP_OPENING_MM = 7.0


@attrs.frozen(eq=False)
class TemplateConstraints:
    """Visibility and lip separation of a template.

    Attributes:
        visible_mask: (n,) False for vertices in the nostrils or behind the lips.
        lip_opening_displacement: (n, 3) separates the lips, so that they share no pixel.
    """

    visible_mask: Array
    lip_opening_displacement: Array


@functools.lru_cache(maxsize=4)
def get_constraints(template: Template) -> TemplateConstraints:
    vertices, grid = template.vertices, AzimuthalGrid(1536)
    depth = grid.rasterise(vertices, template.triangles).depth
    columns, rows = grid.project(vertices).round().astype(int).clip(0, np.array(grid.size) - 1).T
    is_unoccluded = depth[rows, columns] < lengths(vertices - HEAD_CENTRE) + 0.6
    cosines = (
        vertex_normals(vertices, template.triangles) * normalise_vectors(vertices - HEAD_CENTRE)
    ).sum(1)
    return TemplateConstraints(is_unoccluded & (cosines > 0.05), _compute_lip_opening(template))


@functools.lru_cache(maxsize=24)
def get_solver(
    template: Template, smoothing_length_mm: float, area_weight: float, landmark_weight: float
) -> DeformationSolver:
    """A solver preconditioned for `area_weight` per square mm and `landmark_weight`."""
    weights = area_weight * get_template_areas(template) * get_constraints(template).visible_mask
    weights[find_covered_landmarks(template)[1]] += landmark_weight
    return DeformationSolver(template, smoothing_length_mm, weights)


def _compute_lip_opening(template: Template) -> Array:
    vertices, landmarks = template.vertices, template.face.landmarks
    right_x, left_x = (landmarks[f"{side}_mouth_corner"][0] for side in ("right", "left"))
    relative_x = (2 * vertices[:, 0] - left_x - right_x) / (left_x - right_x)
    opening_heights = _LIP_OPENING_MM * (1 - relative_x**2).clip(0)
    mouth_centre = (landmarks["upper_lip_top"] + landmarks["lower_lip_bottom"]) / 2
    displacement, fixed_mask = np.zeros_like(vertices), lengths(vertices - mouth_centre) > 50
    for region, fraction in (("upper_lip", 0.3), ("lower_lip", -0.7)):
        indices = template.regions.get(region, np.zeros(0, int))
        displacement[indices, 1], fixed_mask[indices] = fraction * opening_heights[indices], True
    return interpolate_missing_vertices(template, np.zeros_like(vertices), displacement, fixed_mask)

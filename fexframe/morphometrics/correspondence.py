"""Correspondence of any template with the built-in one, and with its own mirror image."""

import functools

import numpy as np
import scipy

from fexframe.data import LANDMARKS, Array, Mesh, Template, stack_landmarks
from fexframe.geometry.anchors import Anchors, nearest_anchors
from fexframe.geometry.frames import normalise_template
from fexframe.geometry.transforms import fit_similarity, spline_warp
from fexframe.io.templates import load_template

MIRROR_SIGNS = np.array([-1.0, 1.0, 1.0])

_APERTURE_REGIONS = {
    1: ("upper_lip", "left_upper_lid", "right_upper_lid"),
    -1: ("lower_lip", "left_lower_lid", "right_lower_lid"),
}
_MAX_MIRROR_DISTANCE_MM = 0.05
_ICP_ITERATION_COUNT = 20


def swap_side(name: str) -> str:
    """Return `name` with the prefix `left_` or `right_` exchanged."""
    side, _, base_name = name.partition("_")
    return {"left": f"right_{base_name}", "right": f"left_{base_name}"}.get(side, name)


def label_aperture_sides(template: Template) -> Array:
    """Return (n,) labels: 1 on the upper lip and lids, -1 on the lower ones, and otherwise 0."""
    labels = np.zeros(len(template.vertices), int)
    for label, names in _APERTURE_REGIONS.items():
        for name in names:
            labels[template.regions.get(name, [])] = label
    return labels


def find_anchors_by_side(points: Array, sides: Array, template: Template) -> Anchors:
    """Return the closest anchors to (p, 3) `points` that are not across an aperture.

    Closed lips touch, so the closest point alone can be on the wrong lip. `sides` holds the (p,)
    labels of `label_aperture_sides`.
    """
    corner_sides = label_aperture_sides(template)[template.triangles]
    triangle_indices, weights = np.zeros(len(points), int), np.zeros((len(points), 3))
    for side in np.unique(sides):
        candidates = np.flatnonzero((corner_sides * side >= 0).all(1))
        mesh = Mesh(template.vertices, template.triangles[candidates])
        anchors = nearest_anchors(points[sides == side], mesh)
        triangle_indices[sides == side] = candidates[anchors.triangle]
        weights[sides == side] = anchors.weights
    return Anchors(triangle_indices, template.triangles[triangle_indices], weights)


@functools.lru_cache(maxsize=4)
def find_built_in_equivalent(template: Template) -> Template | None:
    """Return the built-in template, subdivided to the topology of `template`; or None."""
    level_count = np.emath.logn(4, len(template.triangles) / len(load_template().triangles))
    if level_count < 0 or not np.isclose(level_count, round(level_count)):
        return None
    built_in = load_template(subdivisions=round(level_count))
    return built_in if np.array_equal(built_in.triangles, template.triangles) else None


def warp_built_in_template(template: Template) -> Mesh:
    """Return the built-in mesh on the surface of `template`, both normalised to adult size."""
    from fexframe.geometry.head.transfer import warp_head_onto_face  # slow to import

    head, adult_template = load_template(), normalise_template(template)
    if find_built_in_equivalent(template):
        return head.face.mesh.moved(adult_template.vertices[: len(head.vertices)])
    return warp_head_onto_face(head, adult_template.face)


def find_mirror_anchors(template: Template) -> Anchors:
    """Return the anchor of the contralateral point of each vertex of `template`.

    It is exactly a vertex if the template is symmetric or has the built-in topology.
    """
    template = find_built_in_equivalent(template) or normalise_template(template)
    vertices, landmarks = template.vertices, template.face.landmarks
    source = stack_landmarks(landmarks, map(swap_side, LANDMARKS)) * MIRROR_SIGNS
    target = stack_landmarks(landmarks)
    transform = fit_similarity(source, target)
    reflected_vertices = refined_vertices = transform(vertices * MIRROR_SIGNS)
    tree = scipy.spatial.KDTree(vertices)
    for _ in range(_ICP_ITERATION_COUNT):
        distances, indices = tree.query(refined_vertices)
        if distances.max() < _MAX_MIRROR_DISTANCE_MM:
            weights = np.tile([1.0, 0.0, 0.0], (len(indices), 1))
            return Anchors(np.full(len(indices), -1), np.tile(indices[:, None], 3), weights)
        refined_vertices = fit_similarity(refined_vertices, vertices[indices])(refined_vertices)
    # Distant fixed points keep the spline near the rigid transform outside the landmarks.
    fixed_points = 200.0 * np.vstack([np.eye(3), -np.eye(3)])
    source, target = (np.vstack([points, fixed_points]) for points in (transform(source), target))
    warped_vertices = spline_warp(reflected_vertices, source, target)
    return find_anchors_by_side(warped_vertices, label_aperture_sides(template), template)

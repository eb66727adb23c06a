"""The learned deformation prior, and its transfer from the built-in head to any template."""

import functools
from pathlib import Path

import attrs
import numpy as np
import scipy

from fexframe.data import Array, Mesh, Template, stack_landmarks
from fexframe.geometry import (
    build_bending_matrix,
    find_covered_landmarks,
    get_template_areas,
    interpolate_missing_vertices,
    lengths,
    nearest_anchors,
    spline_warp,
)
from fexframe.io import load_template

PRIOR_PATH = Path(__file__).with_name("prior.npz")

_FORMAT_VERSION = 1
_QUANTISATION_MM = 0.02
_MODE_COUNT = 50
_MAX_TRANSFER_DISTANCE_MM = 10.0
_OPPOSITE_REGIONS = (
    ("upper_lip", "lower_lip"),
    ("left_upper_lid", "left_lower_lid"),
    ("right_upper_lid", "right_lower_lid"),
)


@attrs.frozen(eq=False)
class Prior:
    """What `tools/train_flow_prior.py` learns, on the built-in head.

    Attributes:
        blendshapes: (k, n, 3) the displacement of each facial action at full strength, in mm.
        identity_modes: (j, n, 3) principal components of neutral faces, at one standard deviation.
        landmarks: The mean positions of iBUG-68 points, by name.
    """

    blendshapes: Array
    identity_modes: Array
    landmarks: dict[str, Array]

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path,
            version=_FORMAT_VERSION,
            blendshapes=np.rint(self.blendshapes / _QUANTISATION_MM).astype(np.int16),
            identity_modes=np.rint(self.identity_modes / _QUANTISATION_MM).astype(np.int16),
            landmark_names=list(self.landmarks),
            landmark_points=stack_landmarks(self.landmarks, self.landmarks).round(2),
        )


@functools.cache
def load_prior() -> Prior:
    with np.load(PRIOR_PATH) as arrays:
        names = arrays["landmark_names"].tolist()
        return Prior(
            arrays["blendshapes"] * _QUANTISATION_MM,
            arrays["identity_modes"] * _QUANTISATION_MM,
            dict(zip(names, arrays["landmark_points"], strict=True)),
        )


@attrs.frozen(eq=False)
class TemplatePrior:
    """A prior on the vertices of one template.

    Attributes:
        blendshapes: (n, 3, k).
        identity_modes: (n, 3, j).
        smooth_modes: (n, m) the lowest eigenfunctions of the bending energy; the first is constant.
        mode_bending: (m, m) their bending energy.
        mode_mass: (m, m) their area-weighted inner products.
        landmarks: The iBUG-68 points that the template covers.
    """

    blendshapes: Array
    identity_modes: Array
    smooth_modes: Array
    mode_bending: Array
    mode_mass: Array
    landmarks: dict[str, Array]


@functools.lru_cache(maxsize=4)
def transfer_prior(prior: Prior, template: Template) -> TemplatePrior:
    head = load_template()
    modes = _compute_smooth_modes(head)
    fields = [prior.blendshapes.transpose(1, 2, 0), prior.identity_modes.transpose(1, 2, 0), modes]
    points = stack_landmarks(prior.landmarks, prior.landmarks).reshape(-1, 3)
    if np.array_equal(head.triangles, template.triangles):
        warped_head = template.face.mesh
    else:
        warped_head = _warp_head(head, template)
        fields = _transfer_fields(head, warped_head, template, fields)
    landmarks = {}
    if len(points):
        points = nearest_anchors(points, head.face.mesh).on(warped_head.vertices)
        closest_points = nearest_anchors(points, template.face.mesh).on(template.vertices)
        is_covered = lengths((closest_points - points)[:, :2]) < 3
        landmarks = {
            name: closest_points[index]
            for index, name in enumerate(prior.landmarks)
            if is_covered[index]
        }
    blendshapes, identity_modes, smooth_modes = (
        np.ascontiguousarray(field, "f4") for field in fields
    )
    mode_bending, mode_mass = (
        modes.T @ (build_bending_matrix(head) @ modes),
        (modes.T * get_template_areas(head)) @ modes,
    )
    return TemplatePrior(
        blendshapes, identity_modes, smooth_modes, mode_bending, mode_mass, landmarks
    )


def _compute_smooth_modes(head: Template) -> Array:
    # The square root gives finer modes where the mesh is dense: at the lips, lids and nose.
    mass = scipy.sparse.diags_array(np.sqrt(get_template_areas(head)))
    initial_vector = np.cos(np.arange(len(head.vertices)))
    values, modes = scipy.sparse.linalg.eigsh(
        build_bending_matrix(head), _MODE_COUNT, mass, -1e-5, v0=initial_vector
    )
    return np.asarray(modes[:, np.argsort(values)])


def _warp_head(head: Template, template: Template) -> Mesh:
    """The built-in head, warped through the landmarks and feature points of `template`."""
    names = [name for name in find_covered_landmarks(template)[0] if name in head.face.landmarks]
    point_ids = [key for key in head.feature_points if key in template.feature_points]
    # Distant fixed points keep the spline defined for few or coplanar control points.
    source_points, target_points = (
        np.vstack(
            [
                stack_landmarks(item.face.landmarks, names),
                item.vertices[[item.feature_points[key] for key in point_ids]],
                400 * np.vstack([np.eye(3), -np.eye(3)]),
            ]
        )
        for item in (head, template)
    )
    return head.face.mesh.moved(spline_warp(head.vertices, source_points, target_points, 2.0))


def _transfer_fields(
    head: Template, warped_head: Mesh, template: Template, fields: list[Array]
) -> list[Array]:
    """Per-vertex arrays of the head, resampled at the template's closest points."""
    columns = [field.reshape(len(head.vertices), -1) for field in fields]
    head_values = np.hstack([warped_head.vertices, *columns])
    values = nearest_anchors(template.vertices, warped_head).on(head_values)
    valid_mask = lengths(values[:, :3] - template.vertices) < _MAX_TRANSFER_DISTANCE_MM
    # Near an aperture, the closest point may be on the opposite lip or lid.
    for pair in _OPPOSITE_REGIONS:
        edge_points = head_values[np.concatenate([head.regions[name] for name in pair]), :3]
        valid_mask &= scipy.spatial.KDTree(edge_points).query(values[:, :3])[0] > 3
    for pair in _OPPOSITE_REGIONS:
        for region in template.regions.keys() & pair:
            indices = template.regions[region]
            region_mesh = warped_head.keeping(np.isin(head.triangles, head.regions[region]).any(1))
            values[indices] = nearest_anchors(template.vertices[indices], region_mesh).on(
                head_values
            )
            valid_mask[indices] = True
    values = interpolate_missing_vertices(template, np.zeros_like(values), values, valid_mask)
    parts = np.split(values, np.cumsum([3, *(item.shape[1] for item in columns[:-1])]), 1)[1:]
    return [
        part.reshape(len(values), *field.shape[1:])
        for part, field in zip(parts, fields, strict=True)
    ]

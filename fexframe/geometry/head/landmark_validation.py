"""Validates supplied landmarks against their scan.

Distances are relative to the size of the face, so the scan may be in any unit.
"""

import numpy as np

from fexframe.data import Array, Landmarks, Mesh, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, fit_similarity

# Approximate adult proportions. The tolerances far exceed identity and expression variation.
_LEFT_POINTS_MM = {
    "eye_outer": (45, 0, 0),
    "eye_top": (31, 5, 9),
    "eye_inner": (17, -1, 7),
    "eye_bottom": (31, -5, 7),
    "nose_wing": (18, -38, 20),
    "mouth_corner": (26, -69, 13),
}
_REFERENCE_POINTS_MM = {
    **{f"left_{name}": np.array([x, y, z]) for name, (x, y, z) in _LEFT_POINTS_MM.items()},
    **{f"right_{name}": np.array([-x, y, z]) for name, (x, y, z) in _LEFT_POINTS_MM.items()},
    "nose_bridge": np.array([0, 6, 21]),
    "nose_tip": np.array([0, -34, 41]),
    "nose_base": np.array([0, -47, 28]),
    "upper_lip_top": np.array([0, -61, 29]),
    "lower_lip_bottom": np.array([0, -80, 26]),
}
_VERTICAL_PAIRS = (
    ("left_eye_top", "left_eye_bottom"),
    ("right_eye_top", "right_eye_bottom"),
    ("nose_tip", "nose_base"),
    ("nose_base", "upper_lip_top"),
    ("upper_lip_top", "lower_lip_bottom"),
)
_MAX_MEDIAN_DISTANCE_MM = 3.0
_MAX_DISTANCE_MM = 20.0  # a true point may lie in a hole, as at the eyes of a range scan
_MAX_RESIDUAL_MM = 35.0
_HEAD_DIAGONAL_MM = 280.0


def validate_supplied_landmarks(mesh: Mesh, landmarks: Landmarks) -> None:
    """Raise `ScanError` if `landmarks` are in another frame, unit or order than `mesh`.

    Order is checked among the 17 standard names; points of other names need only lie near the scan.
    """
    if not landmarks:
        return
    points = stack_landmarks(landmarks, landmarks)
    if not np.isfinite(points).all():
        raise ScanError("the supplied landmarks have coordinates that are not finite numbers")
    sampled_vertices = mesh.vertices[:: len(mesh.vertices) // 5000 + 1]
    extent = float(lengths(np.ptp(np.percentile(sampled_vertices, [1, 99], axis=0), axis=0)))
    standard_names = [name for name in landmarks if name in _REFERENCE_POINTS_MM]
    transform = _fit_reference_transform(landmarks, standard_names)
    if len(points) > 2 and not extent / 100 < lengths(np.ptp(points, axis=0)) < extent * 5:
        raise ScanError(
            "the supplied landmarks are not of the scan's size; are the units the same?"
        )
    units_per_mm = transform.scale if transform else extent / _HEAD_DIAGONAL_MM
    distances = (
        _compute_surface_distances(mesh, points, _MAX_DISTANCE_MM * units_per_mm) / units_per_mm
    )
    if np.median(distances) > _MAX_MEDIAN_DISTANCE_MM * (1 if len(points) > 2 else 2):
        raise ScanError(
            "the supplied landmarks do not lie on the scan; "
            "are they in another frame, unit or order, or from another scan?"
        )
    for name, distance in zip(landmarks, distances, strict=True):
        if name in _REFERENCE_POINTS_MM and distance >= _MAX_DISTANCE_MM:
            raise ScanError(f"the supplied landmark {name} does not lie on the scan")
    if transform:
        inverse = transform.invert()
        _check_order(
            {name: inverse(landmarks[name]) for name in standard_names}, inverse(sampled_vertices)
        )


def compute_procrustes_residual(landmarks: Landmarks) -> float:
    """Return the mean Procrustes residual of `landmarks` against the reference face, in mm."""
    standard_names = [name for name in landmarks if name in _REFERENCE_POINTS_MM]
    if not (transform := _fit_reference_transform(landmarks, standard_names)):
        return np.inf
    aligned = transform.invert()(stack_landmarks(landmarks, standard_names))
    return float(lengths(aligned - stack_landmarks(_REFERENCE_POINTS_MM, standard_names)).mean())


def _fit_reference_transform(landmarks: Landmarks, standard_names: list[str]) -> Similarity | None:
    """Fit the reference face to `landmarks`; return None if under 3 or nearly collinear."""
    if len(standard_names) < 3:
        return None
    reference_points, points = (
        stack_landmarks(_REFERENCE_POINTS_MM, standard_names),
        stack_landmarks(landmarks, standard_names),
    )
    if np.linalg.svd(reference_points - reference_points.mean(0), compute_uv=False)[1] < 15:
        return None
    # Unlike the least-squares scale, this one does not shrink when the points are out of order.
    scale = float(np.sqrt(points.var(0).sum() / reference_points.var(0).sum()))
    return fit_similarity(reference_points, points, scale=scale) if scale > 0 else None


def _compute_surface_distances(mesh: Mesh, points: Array, max_distance: float) -> Array:
    """Return the distances from `points` to `mesh`. Small distances may be overestimated."""
    distances = np.array([lengths(mesh.vertices - point).min() for point in points])
    if np.median(distances) < max_distance / 10 and distances.max() < max_distance:
        return distances  # on a dense scan the vertex distances suffice, so no AABB tree is built
    return lengths(nearest_anchors(points, mesh).on(mesh.vertices) - points)


def _check_order(points: Landmarks, surface: Array) -> None:
    """Raise `ScanError` if `points` are misordered. They and `surface` use the reference frame."""
    # With left and right exchanged the best fit rotates the face by 180 degrees, cheeks in front.
    centre = stack_landmarks(points, points).mean(0)
    cheek_points = surface[(lengths(surface - centre) < 90) & (np.abs(surface[:, 0]) > 50)]
    if (
        len(cheek_points)
        and np.median(cheek_points[:, 2]) > _REFERENCE_POINTS_MM["left_mouth_corner"][2]
    ):
        raise ScanError(
            "the supplied landmarks are out of order, or have left and right exchanged "
            "(they are the subject's left and right)"
        )
    for name, point in points.items():
        if lengths(point - _REFERENCE_POINTS_MM[name]) > _MAX_RESIDUAL_MM:
            raise ScanError(f"the supplied landmarks are out of order: {name} is out of place")
        for other_name, other_point in points.items():
            expected_offset, actual_offset = (
                _REFERENCE_POINTS_MM[name] - _REFERENCE_POINTS_MM[other_name],
                point - other_point,
            )
            is_reversed = (expected_offset[:2] >= (14, 20)) & (actual_offset[:2] < -5)
            if is_reversed.any() or (
                (name, other_name) in _VERTICAL_PAIRS and actual_offset[1] < -4
            ):
                raise ScanError(
                    f"the supplied landmarks are out of order: {name} and {other_name} "
                    "are exchanged"
                )

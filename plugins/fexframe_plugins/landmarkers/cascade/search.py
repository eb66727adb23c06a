"""Detects the face in a scan of unknown pose and unit, testing candidates in ranked order."""

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.errors import ScanError
from fexframe.geometry import (
    MILLIMETRES_PER_UNIT,
    Similarity,
    build_rotation_matrix,
    compute_vertex_areas,
)
from fexframe_plugins.landmarkers.cascade.depth_image import DETECTOR_CAMERA, render_depth_image
from fexframe_plugins.landmarkers.cascade.features import compute_pose_features
from fexframe_plugins.landmarkers.cascade.model import Model, fit_pose
from fexframe_plugins.landmarkers.cascade.nose_candidates import (
    decimate_by_clustering,
    propose_nose_poses,
)

_EARLY_EXIT_SCORE = 0.75
_MIN_FACE_SCORE = 0.6

# In square millimetres: from a tight crop of a child's face to a whole body.
_MIN_AREA_MM2, _TYPICAL_AREA_MM2, _MAX_AREA_MM2 = 8e3, 6e4, 2.5e6
_SCALE_STEP = 1.35
# A nose candidate's y axis is usually along the face's, in either direction.
_ROLL_ANGLES = (0, 180, 30, 330, 150, 210, 60, 300, 120, 240, 90, 270)
_EARLY_EXIT_ROLL_SCORE = 0.8
_FIRST_PASS_NOSE_COUNT, _MAX_NOSE_COUNT = 4, 24
_MIN_ROLL_SCORE = 0.35
_RETRY_SCORE_RANGE = (0.5, 0.85)


@attrs.frozen(eq=False)
class FaceCandidate:
    """A pose, the approximate 17 points in the canonical frame, and the face classifier's score."""

    pose: Similarity
    points: Array
    score: float


def find_face(mesh: Mesh, model: Model) -> FaceCandidate:
    """Return the first face that `model` detects in `mesh`, or raise `ScanError`."""
    best_candidate = None
    for candidate in _generate_candidates(mesh, model):
        if candidate.score >= _EARLY_EXIT_SCORE:
            return candidate
        if best_candidate is None or candidate.score > best_candidate.score:
            best_candidate = candidate
    if best_candidate is None:
        raise ScanError("no face found: the mesh has no nose candidate")
    if best_candidate.score < _MIN_FACE_SCORE:
        raise ScanError(
            "no face found in any pose or unit: the highest detection score is "
            f"{max(best_candidate.score, 0):.2f}, and the minimum is {_MIN_FACE_SCORE}"
        )
    return best_candidate


def refine_pose(
    decimated_mesh: Mesh, pose: Similarity, model: Model
) -> tuple[FaceCandidate, Array]:
    """Align an approximate pose by cascaded regression. Also returns the classified features."""
    for regressor in (model.pose_regressors[0], *model.pose_regressors):
        features = compute_pose_features(render_depth_image(decimated_mesh, pose, DETECTOR_CAMERA))
        points = model.mean_landmarks + (features @ regressor).reshape(-1, 3)
        correction = fit_pose(points, model.mean_landmarks)
        pose = pose.compose_with(correction)
    features = compute_pose_features(render_depth_image(decimated_mesh, pose, DETECTOR_CAMERA))
    return FaceCandidate(
        pose, correction(points), float(features @ model.face_classifier)
    ), features


def estimate_roll(
    decimated_mesh: Mesh, nose_pose: Similarity, model: Model
) -> tuple[Similarity, float, Array]:
    """Return `nose_pose` at the highest-scoring roll, with that score and its features."""
    image = render_depth_image(decimated_mesh, nose_pose, DETECTOR_CAMERA)
    results = []
    for angle in _ROLL_ANGLES:
        features = compute_pose_features(image.rotate_depth(angle))
        results.append((float(features @ model.roll_classifier), angle, features))
        if results[-1][0] >= _EARLY_EXIT_ROLL_SCORE:
            break
    score, angle, features = max(results, key=lambda result: result[0])
    return nose_pose.compose_with(Similarity(build_rotation_matrix(roll=angle))), score, features


def _generate_candidates(mesh: Mesh, model: Model) -> Iterator[FaceCandidate]:
    areas = compute_vertex_areas(mesh.vertices, mesh.triangles)
    if not 0 < (area := float(areas.sum())) < np.inf:
        raise ScanError(f"no face found: the mesh area must be positive and finite, got {area:g}")

    decimate_at_scale = functools.partial(decimate_by_clustering, mesh, areas)

    def refine_at_scale(decimated_mesh: Mesh, pose: Similarity, scale: float) -> FaceCandidate:
        candidate, _ = refine_pose(decimated_mesh, pose, model)
        return attrs.evolve(candidate, pose=Similarity(scale=scale).compose_with(candidate.pose))

    @functools.cache
    def propose_at_scale(scale: float) -> list[tuple[Mesh, Similarity]]:
        decimated_mesh = decimate_at_scale(scale)
        return (
            [
                (decimated_mesh, nose_pose)
                for nose_pose in propose_nose_poses(decimated_mesh, _MAX_NOSE_COUNT)
            ]
            if decimated_mesh
            else []
        )

    for scales in _propose_scales(area):
        for ranks, scale in itertools.product(
            (slice(_FIRST_PASS_NOSE_COUNT), slice(_FIRST_PASS_NOSE_COUNT, None)), scales
        ):
            for decimated_mesh, nose_pose in propose_at_scale(scale)[ranks]:
                pose, roll_score, _ = estimate_roll(decimated_mesh, nose_pose, model)
                if roll_score < _MIN_ROLL_SCORE:
                    continue
                candidate = refine_at_scale(decimated_mesh, pose, scale)
                # An intermediate score often means a face that was initialised at the wrong scale.
                for _attempt in range(2):
                    fitted_scale = candidate.pose.scale
                    if _RETRY_SCORE_RANGE[0] < candidate.score < _RETRY_SCORE_RANGE[1] and (
                        rescaled_mesh := decimate_at_scale(fitted_scale)
                    ):
                        candidate = refine_at_scale(
                            rescaled_mesh,
                            Similarity(scale=1 / fitted_scale).compose_with(candidate.pose),
                            fitted_scale,
                        )
                yield candidate


def _propose_scales(area: float) -> tuple[list[float], list[float]]:
    """Candidate millimetres per scan unit: the standard units, and a geometric series."""
    min_scale, typical_scale, max_scale = np.sqrt(
        np.array([_MIN_AREA_MM2, _TYPICAL_AREA_MM2, _MAX_AREA_MM2]) / area
    )
    geometric_scales = np.exp(
        np.arange(np.log(min_scale * 1.15), np.log(max_scale), np.log(_SCALE_STEP))
    )

    def compute_log_distance(scale: float) -> float:
        return float(abs(np.log(scale / typical_scale)))

    # A wall or a table in the scan increases the area, so standard units get a wider range.
    units = [unit for unit in MILLIMETRES_PER_UNIT.values() if min_scale < unit < 3 * max_scale]
    return sorted(units, key=compute_log_distance), sorted(
        geometric_scales.tolist(), key=compute_log_distance
    )

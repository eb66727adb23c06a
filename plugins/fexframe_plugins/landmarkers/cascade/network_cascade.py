"""Coarse-to-fine regression of the landmarks and contours: the whole face, then each part."""

from collections.abc import Mapping

import numpy as np

from fexframe.data import LANDMARKS, Array, Mesh
from fexframe.geometry import Similarity, lengths
from fexframe_plugins.landmarkers.cascade.depth_image import NETWORK_CAMERA, render_depth_image
from fexframe_plugins.landmarkers.cascade.model import Model, fit_pose
from fexframe_plugins.landmarkers.cascade.network import Network, run_network
from fexframe_plugins.landmarkers.cascade.points import POINT_NAMES, merge_crossed_margins
from fexframe_plugins.landmarkers.cascade.regions import (
    FACE,
    OUTPUT_UNIT_MM,
    PARTS,
    InputMaps,
    Region,
)

_MIRROR_SCALES = {False: np.array([1.0, 1, 1]), True: np.array([-1.0, 1, 1])}
_MAX_PART_ITERATION_COUNT, _CONVERGENCE_TOLERANCE_MM = 2, 3.0
# A pose correction that moves the points further than this, on average, needs a new rendering.
_MAX_POSE_ERROR_MM = 3.0


def run_network_cascade(
    mesh: Mesh, pose: Similarity, model: Model, use_colour: bool
) -> tuple[Array, Similarity]:
    """The (73, 3) points in the canonical frame, and the pose that defines it."""
    for is_final in (False, True):
        maps = InputMaps.from_image(render_depth_image(mesh, pose, NETWORK_CAMERA, use_colour))
        points = _regress_region(maps, FACE, model.networks, np.zeros((len(POINT_NAMES), 3)))
        correction = fit_pose(points[: len(LANDMARKS)], model.mean_landmarks)
        if is_final or lengths(correction(points) - points).mean() < _MAX_POSE_ERROR_MM:
            break
        pose = pose.compose_with(correction)
    for region in PARTS:
        for _ in range(_MAX_PART_ITERATION_COUNT):
            previous_points, points = points, _regress_region(maps, region, model.networks, points)
            if lengths(points - previous_points).max() < _CONVERGENCE_TOLERANCE_MM:
                break
    return merge_crossed_margins(points), pose


def _regress_region(
    maps: InputMaps, region: Region, networks: Mapping[str, Network], points: Array
) -> Array:
    """Replace the region's points by the mean prediction for its crop and its mirrored crop."""
    centres = {mirror: region.compute_centre(points, mirror) for mirror in _MIRROR_SCALES}
    crops = [maps.extract_crop(region, centres[key], _MIRROR_SCALES[key]) for key in centres]
    outputs = run_network(networks[region.name], np.array(crops))
    totals, counts = np.zeros_like(points), np.zeros((len(points), 1))
    for (is_mirrored, centre), output in zip(centres.items(), outputs, strict=True):
        indices = region.get_point_indices(is_mirrored)
        offsets = output.reshape(-1, 3) * OUTPUT_UNIT_MM * _MIRROR_SCALES[is_mirrored]
        totals[indices] += centre + offsets
        counts[indices] += 1
    return np.where(counts > 0, totals / np.maximum(counts, 1), points)

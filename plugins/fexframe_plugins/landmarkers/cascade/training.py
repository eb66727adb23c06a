"""Trains a model on scans with reference landmarks, starting from the built-in model."""

import copy
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Landmarks, Mesh, Scan, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry import lengths
from fexframe_plugins.landmarkers.cascade.depth_image import (
    NETWORK_CAMERA,
    blur_masked,
    render_depth_image,
)
from fexframe_plugins.landmarkers.cascade.detector_training import (
    MAX_DETECTION_ERROR_MM,
    train_detector,
)
from fexframe_plugins.landmarkers.cascade.model import (
    BUILT_IN_MODEL_PATH,
    Model,
    fit_pose,
    load_model,
)
from fexframe_plugins.landmarkers.cascade.network_cascade import run_network_cascade
from fexframe_plugins.landmarkers.cascade.network_training import Example, train_networks
from fexframe_plugins.landmarkers.cascade.optimisation import initialise_network
from fexframe_plugins.landmarkers.cascade.points import POINT_NAMES, merge_crossed_margins
from fexframe_plugins.landmarkers.cascade.regions import REGIONS
from fexframe_plugins.landmarkers.cascade.search import find_face

# With fewer views, random initial weights give a worse model than fine-tuning does.
_MIN_VIEWS_FROM_SCRATCH = 20_000
_LEARNING_RATE, _FINE_TUNING_LEARNING_RATE = 3e-3, 7e-4
_MAX_MISS_FRACTION = 0.02
_MAX_DETECTOR_VIEW_COUNT = 5000


def train_model(
    scans: Sequence[Scan], view_count: int, seed: int, advance: Callable[[], object]
) -> Model:
    """Train the networks, and a new detector if the built-in one misses over 2% of the scans.

    `advance` is called `len(scans)` times, evenly over the training of the networks.
    """
    rng = np.random.default_rng(seed)
    model = load_model(BUILT_IN_MODEL_PATH)
    examples, miss_count, has_all_points = [], 0, True
    for scan in scans:
        mesh, landmarks = scan.mesh(), scan.landmarks()
        examples.append(render_example(mesh, landmarks, model))
        miss_count += not _is_detected(mesh, landmarks, model)
        has_all_points &= all(name in landmarks for name in POINT_NAMES)

    if has_all_points and view_count >= _MIN_VIEWS_FROM_SCRATCH:
        networks = {region.name: initialise_network(region.layer_shapes, rng) for region in REGIONS}
        learning_rate = _LEARNING_RATE
    else:
        networks, learning_rate = copy.deepcopy(model.networks), _FINE_TUNING_LEARNING_RATE
    if miss_count > _MAX_MISS_FRACTION * len(scans):
        model = train_detector(scans, min(view_count, _MAX_DETECTOR_VIEW_COUNT), rng)

    reported_count = 0
    for fraction in train_networks(networks, examples, view_count, learning_rate, seed):
        while reported_count < int(fraction * len(scans)):
            advance()
            reported_count += 1
    return attrs.evolve(model, networks=networks)


def render_example(mesh: Mesh, landmarks: Landmarks, model: Model) -> Example:
    """Render a scan in its true pose. `model` labels the contour points that `landmarks` lacks."""
    pose = fit_pose(stack_landmarks(landmarks), model.mean_landmarks)
    labels = dict(landmarks)
    if any(name not in labels for name in POINT_NAMES):
        predicted, predicted_pose = run_network_cascade(mesh, pose, model, use_colour=True)
        labels = dict(zip(POINT_NAMES, predicted_pose.invert()(predicted), strict=True)) | labels
    image = render_depth_image(mesh, pose, NETWORK_CAMERA, use_colour=True)
    # Warping interpolates across the boundary of the mask, so depth must continue beyond it.
    depth, mask = image.depth, image.valid_mask
    extrapolated = np.where(blur_masked(mask, mask, 2) > 0.5, blur_masked(depth, mask, 2), -60)
    image = attrs.evolve(image, depth=np.where(mask > 0, depth, extrapolated))
    return image, merge_crossed_margins(pose(stack_landmarks(labels, POINT_NAMES)))


def _is_detected(mesh: Mesh, landmarks: Landmarks, model: Model) -> bool:
    try:
        candidate = find_face(mesh, model)
    except ScanError:
        return False
    errors = lengths(candidate.pose(stack_landmarks(landmarks, LANDMARKS)) - candidate.points)
    return bool(errors.mean() < MAX_DETECTION_ERROR_MM)

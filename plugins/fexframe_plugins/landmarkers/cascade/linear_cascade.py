"""Runs the supervised-descent cascade that a version 1 model file holds."""

import attrs
import cv2
import numpy as np

from fexframe.data import LANDMARKS, Array, Mesh
from fexframe.geometry import Camera, Similarity, compile_kernel, lengths
from fexframe_plugins.landmarkers.cascade.depth_image import (
    DepthImage,
    render_depth_image,
    split_colour,
)
from fexframe_plugins.landmarkers.cascade.features import (
    compute_edge_channels,
    compute_shape_channels,
)
from fexframe_plugins.landmarkers.cascade.model import Model, fit_pose
from fexframe_plugins.landmarkers.cascade.points import LEFT_EYE, MOUTH, NOSE, RIGHT_EYE
from fexframe_plugins.landmarkers.cascade.search import FaceCandidate


@attrs.frozen
class CascadeStage:
    """One regression step.

    Attributes:
        cell_mm: The distance between the cells of a patch.
        cell_count: The number of cells along a side of a patch.
        groups: The points that share a regressor, which reads only their patches.
    """

    cell_mm: float
    cell_count: int
    groups: tuple[slice, ...] = (RIGHT_EYE, LEFT_EYE, NOSE, MOUTH)


_STAGES = (
    CascadeStage(10.0, 3, (slice(len(LANDMARKS)),)),
    CascadeStage(6.5, 4),
    CascadeStage(4.5, 4),
    CascadeStage(3.2, 4),
)
_CAMERA = Camera(np.array([0.0, -10.0, 0.0]), 1.0, (153, 161))
# The result is the median over these initialisations.
_INITIAL_OFFSETS_MM = np.array([[0, 0, 0], [2, 2, 0], [-2, 2, 0], [2, -2, 0], [-2, -2, 0]])[:, None]
# A larger mean displacement of the points needs a new rendering.
_MAX_POSE_ERROR_MM = 2.5


def run_linear_cascade(
    mesh: Mesh, candidate: FaceCandidate, model: Model, use_colour: bool
) -> tuple[Array, Similarity]:
    """The (17, 3) points in the canonical frame, and the pose that defines it."""
    pose, initial_points = candidate.pose, candidate.points
    use_colour = use_colour and bool(model.colour_regressors)
    for is_final in (False, True):
        image = render_depth_image(mesh, pose, _CAMERA, use_colour)
        points = _run_stages(image, initial_points, model)
        if is_final or lengths(points - initial_points).mean() < _MAX_POSE_ERROR_MM:
            break
        correction = fit_pose(points, model.mean_landmarks)
        pose, initial_points = pose.compose_with(correction), correction(points)
    return points, pose


def _run_stages(image: DepthImage, initial_points: Array, model: Model) -> Array:
    pyramid = _build_feature_pyramid(image)
    cascade = model.shape_regressors if image.colour is None else model.colour_regressors
    points = initial_points + _INITIAL_OFFSETS_MM
    for stage, regressors in zip(_STAGES, cascade, strict=True):
        patches = _extract_patches(image, pyramid, points, stage)
        shape_features = ((points - model.mean_landmarks) / 4).reshape(len(points), -1)
        shared_features = [shape_features, np.ones((len(points), 1))]
        steps = [
            np.hstack([patches[:, group].reshape(len(points), -1), *shared_features], dtype="f4")
            @ weights
            for group, weights in zip(stage.groups, regressors, strict=True)
        ]
        points = points + np.hstack(steps).reshape(points.shape)
    return np.asarray(np.median(points, 0))


def _build_feature_pyramid(image: DepthImage) -> tuple[Array, ...]:
    """Gradient histograms at a half, a quarter and an eighth of the image's resolution."""
    channels = [compute_shape_channels(image, sigma=4.0, noise_floor=0.04)]
    if image.colour is not None:
        luminance, chromaticity = split_colour(image.colour, 0.06)
        channels.append(compute_edge_channels(luminance, image.valid_mask, 8, 8.0, 0.012))
        channels.append(compute_edge_channels(chromaticity, image.valid_mask, 4, 8.0, 0.003))
    half_scale = np.dstack([cv2.pyrDown(group) for group in channels])
    quarter_scale = cv2.pyrDown(half_scale)
    return half_scale, quarter_scale, cv2.pyrDown(quarter_scale)


def _extract_patches(
    image: DepthImage, pyramid: tuple[Array, ...], points: Array, stage: CascadeStage
) -> Array:
    """(..., features) around (..., 3) points: histogram cells, then 3x3 relative depths."""
    step = stage.cell_mm / image.camera.pixel
    level = int(np.clip(np.log2(step / 2.5), 0, len(pyramid) - 1))
    factor = 2.0 ** (level + 1)
    pixels = image.camera.project(points.reshape(-1, 3))
    cells = _sample_cells(pyramid[level], pixels / factor, step / factor, stage.cell_count)
    depths = _sample_relative_depths(image.depth, image.valid_mask, pixels, step / 2)
    return np.hstack([cells, depths]).reshape(*points.shape[:-1], -1)


@compile_kernel
def _sample_cells(image: Array, pixels: Array, step: float, cell_count: int) -> Array:
    height, width, channel_count = image.shape
    features = np.zeros((len(pixels), channel_count * cell_count * cell_count), np.float32)
    for point in range(len(pixels)):
        for cell in range(cell_count * cell_count):
            x = pixels[point, 0] + (cell % cell_count - (cell_count - 1) / 2) * step
            y = pixels[point, 1] + (cell // cell_count - (cell_count - 1) / 2) * step
            if not (0 <= x < width - 1 and 0 <= y < height - 1):
                continue
            left, top = int(x), int(y)
            x, y = x - left, y - top
            for k in range(channel_count):
                upper = (1 - x) * image[top, left, k] + x * image[top, left + 1, k]
                lower = (1 - x) * image[top + 1, left, k] + x * image[top + 1, left + 1, k]
                features[point, k * cell_count * cell_count + cell] = (1 - y) * upper + y * lower
    return features


@compile_kernel
def _sample_relative_depths(depth: Array, valid_mask: Array, pixels: Array, step: float) -> Array:
    height, width = depth.shape
    features = np.zeros((len(pixels), 9), np.float32)
    for point in range(len(pixels)):
        for cell in range(9):
            x = pixels[point, 0] + (cell % 3 - 1) * step + 0.5
            y = pixels[point, 1] + (cell // 3 - 1) * step + 0.5
            if 0 <= x < width and 0 <= y < height and valid_mask[int(y), int(x)] > 0:
                slope = (depth[int(y), int(x)] - pixels[point, 2]) / (2 * step)
                features[point, cell] = 2 * slope / np.sqrt(1 + slope * slope)
    return features

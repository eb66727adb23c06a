"""Trains the eye refiner from photographs whose eyes are known."""

from collections.abc import Iterable

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.imaging import crop_aligned_to_eyes
from fexframe_plugins.landmarkers.cascade.eyes.refiner import (
    EYE_MODEL_FORMAT,
    STAGES,
    apply_step,
    compute_step,
    mirror_eyes,
)

_IMAGE_SIZE, _EYE_PIXELS = (192, 192), np.array([[66.0, 76], [126, 76]])
# Each stage starts from independent perturbations of this size, in interocular distances, so that
# it does not depend on the training error of the previous stage.
_PERTURBATION_SIZES = (0.12, 0.06, 0.035, 0.02)
_PENALTY = 4e-3


def train_eyes(photos: Iterable[tuple[Array, Array]], views: int, seed: int) -> bytes:
    faces = [
        crop_aligned_to_eyes(
            cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), eyes, _EYE_PIXELS, _IMAGE_SIZE
        )
        for photo, eyes in photos
    ]
    rng = np.random.default_rng(seed)
    augmented_faces = [
        _augment_face(faces[index % len(faces)], rng) for index in range(max(views, len(faces)))
    ]
    stages = []
    for window, perturbation_size in zip(STAGES, _PERTURBATION_SIZES, strict=True):
        rows, steps = [], []
        for image, eyes in augmented_faces:
            shared_offset = np.tile(rng.normal(0, 0.7 * perturbation_size, 2), 2)
            estimate = apply_step(eyes, shared_offset + rng.normal(0, 0.7 * perturbation_size, 4))
            rows.append(window.compute_features(image, estimate))
            steps.append(compute_step(estimate, eyes))
        features = np.array(rows, np.float64)
        gram = features.T @ features + _PENALTY * len(rows) * np.eye(features.shape[1])
        stages.append(np.linalg.solve(gram, features.T @ steps).astype(np.float32))
    return EYE_MODEL_FORMAT.encode({"stages": stages})


def _augment_face(face: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Randomise the proportions, squint, yaw, lighting, spectacles, blur and noise."""
    rows, columns = np.indices(face.shape, np.float32)
    x, y = (columns - 96) / 60, (rows - 76) / 60
    squint = rng.uniform(-0.2, 0.8) * y * np.exp(-((y / 0.15) ** 2))
    yaw = rng.normal(0, 0.05) * (x**2 - 0.25) + rng.normal(0, 0.04) * y
    source = 96 + 60 * (x + yaw), 76 + 60 * (y * rng.uniform(0.87, 1.15) + squint)
    maps = (np.asarray(part, np.float32) for part in source)
    image = cv2.remap(face, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) / 255
    log_gain = cv2.resize(rng.normal(0, 0.25, (5, 5)), _IMAGE_SIZE, interpolation=cv2.INTER_CUBIC)
    image = image ** np.exp(rng.normal(0, 0.3)) * np.exp(log_gain) * rng.uniform(110, 255)
    if rng.random() < 0.25:  # spectacles
        axes = int(rng.integers(20, 28)), int(rng.integers(11, 22))
        row, intensity = int(rng.integers(75, 84)), rng.uniform(0, 160)
        for column in (65, 127):
            cv2.ellipse(image, (column, row), axes, 0, 0, 360, intensity, int(rng.integers(1, 4)))
    image = cv2.GaussianBlur(image, None, rng.uniform(0.3, 2.2))
    image += rng.normal(0, rng.uniform(0, 5), image.shape)
    grey = image.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        return cv2.flip(grey, 1), mirror_eyes(_EYE_PIXELS, _IMAGE_SIZE[0])
    return grey, _EYE_PIXELS

"""Refines estimated eye positions by a cascade of linear regressions on gradient histograms."""

from pathlib import Path

import attrs
import cv2
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.imaging import crop_aligned_to_eyes
from fexframe.io import Format, cache_by_content_hash

EYE_MODEL_FORMAT = Format("eye model", 1)
BUILT_IN_EYE_MODEL_PATH = Path(__file__).with_name("model.npz")

_ORIENTATION_COUNT = 8


@attrs.frozen
class FeatureWindow:
    """A crop around the current estimate of the eyes. All fields are in pixels."""

    size: tuple[int, int]
    interocular_distance: int
    eye_row: int
    cell_size: int

    def compute_features(self, grey: Array, eyes: Array) -> Array:
        """Contrast-normalised gradient magnitude by cell and orientation, and a constant 1."""
        columns = (self.size[0] - 1) / 2 + np.array([-0.5, 0.5]) * self.interocular_distance
        eye_pixels = np.column_stack([columns, [self.eye_row, self.eye_row]])
        oversampled = crop_aligned_to_eyes(
            grey, eyes, 2 * eye_pixels + 0.5, (2 * self.size[0], 2 * self.size[1])
        )
        crop = cv2.resize(oversampled.astype(np.float32), self.size, interpolation=cv2.INTER_AREA)
        dx, dy = cv2.Sobel(crop, -1, 1, 0), cv2.Sobel(crop, -1, 0, 1)
        magnitude = np.hypot(dx, dy)
        angles = np.arange(_ORIENTATION_COUNT, dtype=np.float32) * np.float32(
            2 * np.pi / _ORIENTATION_COUNT
        )
        projections = np.dstack([dx, dy]) @ np.array([np.cos(angles), np.sin(angles)])
        votes = np.maximum(projections - np.float32(0.7) * magnitude[..., None], 0)
        votes /= (cv2.blur(magnitude, (17, 17)) + 0.3 * magnitude.mean() + 1e-3)[..., None]
        smoothed_votes = cv2.blur(votes, (self.cell_size | 1, self.cell_size | 1))
        cells = smoothed_votes.reshape(-1, self.cell_size, self.size[0] * _ORIENTATION_COUNT).mean(
            1
        )
        cells = cells.reshape(-1, self.cell_size, _ORIENTATION_COUNT).mean(1)
        return np.append(np.sqrt(np.maximum(cells, 0)), np.float32(1))


_FACE, _EYES = FeatureWindow((48, 48), 20, 16, 6), FeatureWindow((72, 40), 36, 18, 4)
STAGES = (_FACE, _FACE, _EYES, _EYES)


def apply_step(eyes: Array, step: Array) -> Array:
    """(2, 2) eyes moved by a step, which is in the frame and unit of the line between them."""
    points = eyes @ (1, 1j)
    points = points + (step.reshape(2, 2) @ (1, 1j)) * (points[1] - points[0])
    return np.column_stack([points.real, points.imag])


def compute_step(eyes: Array, target_eyes: Array) -> Array:
    """The inverse of `apply_step`."""
    points = eyes @ (1, 1j)
    step = (target_eyes @ (1, 1j) - points) / (points[1] - points[0])
    return np.column_stack([step.real, step.imag]).ravel()


def mirror_eyes(eyes: Array, width: int) -> Array:
    """The eye positions in the flipped image, with right and left exchanged."""
    return np.asarray(eyes[::-1] * (-1, 1) + (width - 1, 0))


def refine_eyes(grey: Array, eyes: Array, weights: list[Array]) -> Array:
    """The mean of the estimates for the image and for its mirror image."""
    width = grey.shape[1]
    estimates = []
    for image, estimate in ((grey, eyes), (cv2.flip(grey, 1), mirror_eyes(eyes, width))):
        for _ in range(2):  # a second pass corrects a poor initialisation
            for window, stage_weights in zip(STAGES, weights, strict=True):
                estimate = apply_step(
                    estimate, window.compute_features(image, estimate) @ stage_weights
                )
        estimates.append(estimate)
    return np.asarray((estimates[0] + mirror_eyes(estimates[1], width)) / 2)


@cache_by_content_hash
def load_weights(path: Path) -> list[Array]:
    """Load from `path` one regression weight matrix for each of `STAGES`."""
    weights = list(EYE_MODEL_FORMAT.read(path).get("stages", ()))
    if len(weights) != len(STAGES):
        raise FexframeError(
            f"{path} is damaged: 'stages' must have {len(STAGES)} entries, got {len(weights)}"
        )
    return weights

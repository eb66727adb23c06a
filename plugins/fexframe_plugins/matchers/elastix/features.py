"""Normalises feature images for registration."""

import cv2
import numpy as np

from fexframe.data import Array, Image

_COARSE_SIZE = 128


def prepare_for_mutual_information(image: Image, mask: Array) -> Array:
    """One channel, for mutual information.

    Outliers are clipped, or they would occupy most bins. Values are extrapolated past the boundary
    and across holes, which differ from scan to scan and must not produce image edges.
    """
    grey = image @ np.full(image.shape[2], 1 / image.shape[2], np.float32)
    low, median, high = np.quantile(grey[mask][::16], [0.003, 0.5, 0.997]).astype(np.float32)
    grey = (grey.clip(low, high) - median) * mask
    local_mean = _compute_local_mean(grey) / (_compute_local_mean(mask.astype(np.float32)) + 1e-3)
    return np.asarray(np.where(mask, grey, cv2.resize(local_mean, mask.shape)))


def prepare_for_correlation(image: Image) -> list[Array]:
    """Each channel with its local contrast normalised, so that all regions have equal weight."""
    energy = _compute_local_mean(np.einsum("ijk,ijk->ij", image, image))
    min_energy = np.median(energy[energy >= 1e-4 * energy.max()]) + 1e-20
    gain = cv2.resize(1 / np.sqrt(energy + min_energy), image.shape[:2])
    return [channel * gain for channel in np.moveaxis(image, 2, 0)]


def _compute_local_mean(image: Array) -> Array:
    """Return the Gaussian local mean of `image`, downsampled to `_COARSE_SIZE` pixels a side."""
    coarse_image = cv2.resize(image, (_COARSE_SIZE, _COARSE_SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(coarse_image, (0, 0), 2))

"""Eye-aligned crops of a photograph."""

import cv2
import numpy as np

from fexframe.data import Array


def crop_aligned_to_eyes(
    photo: Array, eyes: Array, target_pixels: Array, size: tuple[int, int]
) -> Array:
    """Return `photo` after the similarity that maps (2, 2) distinct `eyes` to `target_pixels`.

    `size` is the width and height of the result.
    """
    source, target = np.asarray(eyes) @ (1, 1j), target_pixels @ (1, 1j)
    if (reduction := int(abs(source[1] - source[0]) / abs(target[1] - target[0]))) > 1:
        # Bilinear interpolation alone would alias.
        scale = 1 / reduction
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        source = (source + 0.5 + 0.5j) / reduction - 0.5 - 0.5j
    factor = (target[1] - target[0]) / (source[1] - source[0])
    offset = target[0] - factor * source[0]
    matrix = [[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]]
    return np.asarray(
        cv2.warpAffine(photo, np.array(matrix), size, borderMode=cv2.BORDER_REPLICATE)
    )

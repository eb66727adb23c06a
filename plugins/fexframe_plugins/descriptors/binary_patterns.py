"""Local binary patterns of eight neighbours, and their regional histograms."""

import functools

import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.geometry import compile_kernel

NEIGHBOUR_COUNT = 8
_BIN_COUNT = 59


@functools.cache
def build_uniform_bin_table() -> Array:
    """Return the (256,) bin index of each code, numbered as in scikit-image's "nri_uniform".

    Each code with at most two bit transitions has a separate bin; the others share the last.
    """
    bin_table = np.full(256, 58, np.uint8)
    bin_table[0], bin_table[255] = 0, 57
    for bit_count in range(1, NEIGHBOUR_COUNT):
        for rotation in range(NEIGHBOUR_COUNT):
            bits = (2**bit_count - 1) << (NEIGHBOUR_COUNT - rotation)
            code = (bits | bits >> NEIGHBOUR_COUNT) & 255
            bin_table[code] = 1 + (bit_count - 1) * NEIGHBOUR_COUNT + rotation
    return bin_table


def validate_radius(radius: int, image: Array) -> None:
    """Raise `FexframeError` if no pixel of the 2D `image` is `radius` from its border."""
    if min(image.shape) <= 2 * radius:
        raise FexframeError(f"radius must be under half the image size {image.shape}, got {radius}")


def compute_lbp_codes(image: Array, radius: int) -> Array:
    """Return the uint8 code of each pixel of the 2D `image` at least `radius` from its border.

    Bit k is set if neighbour k, anticlockwise from the right, is not less than the centre.
    Neighbours are interpolated bilinearly.
    """
    validate_radius(radius, image)
    image = np.ascontiguousarray(image, np.float64)
    return _compare_neighbours(image, radius, _compute_neighbour_offsets(radius))


def compute_regional_histograms(
    codes: Array, grid: tuple[int, int], weights: Array | None = None
) -> Array:
    """Return (*grid, 59) histograms of 2D `codes`, each summing to its entry of `weights`, or 1."""
    if grid[0] > codes.shape[0] or grid[1] > codes.shape[1]:
        raise FexframeError(f"grid must not exceed the code image's size {codes.shape}, got {grid}")
    histograms = np.zeros((*grid, _BIN_COUNT), np.float32)
    weights = np.ones(grid, np.float32) if weights is None else weights
    _accumulate_histograms(codes, build_uniform_bin_table(), weights, histograms)
    return histograms


@functools.cache
def _compute_neighbour_offsets(radius: int) -> Array:
    angles = 2 * np.pi * np.arange(NEIGHBOUR_COUNT) / NEIGHBOUR_COUNT
    return np.asarray(np.round(radius * np.column_stack([-np.sin(angles), np.cos(angles)]), 5))


@compile_kernel
def _compare_neighbours(image: Array, radius: int, offsets: Array) -> Array:
    height, width = image.shape[0] - 2 * radius, image.shape[1] - 2 * radius
    codes = np.zeros((height, width), np.uint8)
    x_fractions = np.empty(width)
    for bit in range(NEIGHBOUR_COUNT):
        top, left = int(np.floor(offsets[bit, 0])), int(np.floor(offsets[bit, 1]))
        bit_mask = np.uint8(1 << bit)
        # The weights have scikit-image's rounding errors, so that ties give the same codes.
        for column in range(width):
            x_fractions[column] = (column + radius + offsets[bit, 1]) - (column + radius + left)
        for row in range(radius, radius + height):
            centres, upper_row = image[row, radius:], image[row + top, radius + left :]
            row_codes = codes[row - radius]
            if bit % 2 == 0:
                for column in range(width):
                    row_codes[column] |= bit_mask * (upper_row[column] >= centres[column])
                continue
            lower_row = image[row + top + 1, radius + left :]
            dy = (row + offsets[bit, 0]) - (row + top)
            for column in range(width):
                dx = x_fractions[column]
                upper = (1 - dx) * upper_row[column] + dx * upper_row[column + 1]
                lower = (1 - dx) * lower_row[column] + dx * lower_row[column + 1]
                row_codes[column] |= bit_mask * ((1 - dy) * upper + dy * lower >= centres[column])
    return codes


@compile_kernel
def _accumulate_histograms(
    codes: Array, bin_table: Array, weights: Array, histograms: Array
) -> None:
    (height, width), (row_count, column_count, bin_count) = codes.shape, histograms.shape
    for row in range(row_count):
        top, bottom = row * height // row_count, (row + 1) * height // row_count
        for column in range(column_count):
            left, right = column * width // column_count, (column + 1) * width // column_count
            histogram = histograms[row, column]
            for y in range(top, bottom):
                for code in codes[y, left:right]:
                    histogram[bin_table[code]] += np.float32(1)
            scale = np.float32(weights[row, column] / ((bottom - top) * (right - left)))
            for index in range(bin_count):
                histogram[index] *= scale

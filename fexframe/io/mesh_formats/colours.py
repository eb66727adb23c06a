"""Converts the colours of vertices, corners and faces to 8-bit vertex colours."""

import numpy as np

from fexframe.data import Array
from fexframe.io.mesh_formats.polygons import check_indices

DEFAULT_GREY = 180


def quantise_colours(channels: Array) -> Array | None:
    """Return (n, 3) uint8 for `channels` whose full scale is 1, 255 or 65,535.

    A non-finite row becomes grey. Returns None if the colour is uniform, as a placeholder is.
    """
    channels = np.ascontiguousarray(channels)
    valid_mask = None if np.isfinite(channels).all() else np.isfinite(channels).all(1)
    valid_rows = channels if valid_mask is None else channels[valid_mask]
    if (valid_rows[1:] == valid_rows[:-1]).all():
        return None
    maximum = valid_rows.max()
    if channels.dtype == np.uint8 and maximum > 1:
        return channels
    scale = 255 if maximum <= 1.001 else 1 if maximum <= 255 else 1 / 257
    scaled = np.multiply(channels, scale, dtype=np.float32)
    if valid_mask is not None:
        scaled[~valid_mask] = DEFAULT_GREY
    return np.asarray(np.rint(scaled.clip(0, 255, out=scaled), out=scaled), np.uint8)


def average_at_vertices(colours: Array, triangles: Array, vertex_count: int) -> Array:
    """Return (vertex_count, 3) means of the (m, 3) face or (m, 3, 3) corner `colours`.

    An unreferenced vertex gets NaN.
    """
    check_indices(triangles, vertex_count, "vertex")
    corner_colours = np.repeat(colours, 3, 0) if colours.ndim == 2 else colours.reshape(-1, 3)
    indices = triangles.ravel()
    sums = [np.bincount(indices, channel, vertex_count) for channel in corner_colours.T]
    # Rounded, so that a uniform colour stays exactly uniform.
    return np.asarray((sums / np.bincount(indices, minlength=vertex_count)).T.round(6))


def encode_srgb(linear_colours: Array) -> Array:
    """Apply the sRGB transfer function to values from 0 to 1."""
    linear = np.clip(linear_colours, 0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)

"""Indexing and triangulation of regular grids with missing samples."""

import cv2
import numpy as np

from fexframe.data import Array


def number_valid_samples(valid_mask: Array) -> Array:
    """Return each sample's row-major index among those in `valid_mask`; -1 for the others."""
    return np.where(valid_mask, np.cumsum(valid_mask).reshape(valid_mask.shape) - 1, -1)


def build_grid_cells(indices: Array) -> Array:
    """Return the (c, 4) quads of a grid of vertex `indices`, anticlockwise from the top left."""
    corners = indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]
    return np.stack(corners, -1).reshape(-1, 4)


def triangulate_grid(indices: Array) -> Array:
    """Return (m, 3) triangles, two for each cell of a grid of vertex `indices` that has no -1.

    They are anticlockwise when row 0 is at the top.
    """
    cells = build_grid_cells(indices)
    return np.asarray(cells[(cells >= 0).all(1)][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def find_nearest_valid_samples(valid_mask: Array) -> Array:
    """Return, for each sample, the flat index of the nearest sample in `valid_mask`."""
    _, labels = cv2.distanceTransformWithLabels(
        (~valid_mask).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(np.flatnonzero(valid_mask)[labels - 1])

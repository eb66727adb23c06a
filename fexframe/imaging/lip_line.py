"""Detects the line where closed lips meet, as a minimum-cost path through depth and brightness."""

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.geometry.head.azimuthal import HEAD_CENTRE
from fexframe.geometry.jit import compile_kernel
from fexframe.geometry.surface import lengths
from fexframe.imaging.radial_depth import RadialDepthMap

_SEARCH_RADIUS_MM = 4.5
_STEP_MM = 0.25
_COLUMN_COUNT = 64
_BRIGHTNESS_WEIGHT = 2.5
_OFFSET_WEIGHT = 0.01


def detect_lip_line(
    depth_map: RadialDepthMap,
    estimate: Array,
    radius_mm: float = _SEARCH_RADIUS_MM,
    smoothness: float = 0.04,
) -> Array:
    """(s, 3) points on the line where the lips, or closed lids, meet in `depth_map`.

    They lie up to `radius_mm` above or below the (s, 3) `estimate`, which is ordered by x.
    `smoothness` is the cost of a squared step of 0.25 mm between neighbouring columns.
    """
    depth_grid = depth_map.grid
    pixels = depth_grid.project(estimate)
    columns = np.linspace(pixels[0, 0], pixels[-1, 0], _COLUMN_COUNT)
    rows = _smooth_rows(np.interp(columns, *pixels.T)[:, None], 3)[:, 0]
    offsets = np.arange(-2 * _SEARCH_RADIUS_MM, 2 * _SEARCH_RADIUS_MM + 0.01, _STEP_MM)
    grid = np.stack(np.broadcast_arrays(columns, rows + offsets[:, None] / depth_grid.pixel_mm), -1)

    def filter_valleys(image: Array) -> Array:
        strip = cv2.remap(image, grid.astype(np.float32), None, cv2.INTER_LINEAR)
        return np.asarray(np.nan_to_num(_smooth_rows(strip, 1.5) - _smooth_rows(strip, 8)))

    cost = filter_valleys(depth_map.height).clip(-1.5, 1.5) + _OFFSET_WEIGHT * offsets[:, None] ** 2
    if depth_map.mesh.has_colour:
        cost += _BRIGHTNESS_WEIGHT * filter_valleys(depth_map.brightness)
    in_range = np.abs(offsets) <= radius_mm
    path = offsets[in_range][_find_minimum_cost_path(cost[in_range], smoothness)]
    rows += _smooth_rows(path[:, None], 1.5)[:, 0] / depth_grid.pixel_mm
    rays = depth_grid.compute_ray_directions(
        np.column_stack([pixels[:, 0], np.interp(pixels[:, 0], columns, rows)])
    )
    line = HEAD_CENTRE + lengths(estimate - HEAD_CENTRE)[:, None] * rays
    surface_points = depth_map.intersect_radial_rays(line)
    return np.where(np.isnan(surface_points), line, surface_points)


def _smooth_rows(image: Array, sigma: float) -> Array:
    size = 1, 2 * round(3 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, size, 0, None, sigma, cv2.BORDER_REFLECT))


@compile_kernel
def _find_minimum_cost_path(cost: Array, smoothness: float) -> Array:
    """The row index in each column, by dynamic programming with a quadratic step cost."""
    row_count, column_count = cost.shape
    totals, predecessors = cost.copy(), np.zeros(cost.shape, np.int64)
    for column in range(1, column_count):
        for row in range(row_count):
            best_total = np.inf
            for previous in range(row_count):
                total = totals[previous, column - 1] + smoothness * (row - previous) ** 2
                if total < best_total:
                    best_total, predecessors[row, column] = total, previous
            totals[row, column] += best_total
    path = np.full(column_count, totals[:, -1].argmin())
    for column in range(column_count - 1, 0, -1):
        path[column - 1] = predecessors[path[column], column]
    return path

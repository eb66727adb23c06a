"""Converts polygons and triangle strips to triangles, and validates indices."""

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.limits import check_size


def triangulate_polygons(polygon_sizes: Array, corner_values: Array) -> Array:
    """Return the (m, 3, ...) corner values of a fan triangulation.

    Args:
        polygon_sizes: (p,) corner counts; a polygon with fewer than 3 gives no triangle.
        corner_values: (sum of polygon_sizes, ...) any values, in polygon order.
    """
    if (polygon_sizes == 3).all():
        check_size(triangles=len(polygon_sizes))
        return corner_values.reshape(len(polygon_sizes), 3, *corner_values.shape[1:])
    first, offsets = _enumerate_triangles(polygon_sizes)
    second = first + offsets + 1
    return corner_values.take(np.stack([first, second, second + 1], 1), axis=0)


def triangulate_strips(indices: Array) -> Array:
    """Return the (m, 3) non-degenerate triangles of strips that -1 separates in `indices`."""
    first, offsets = _enumerate_triangles(measure_runs(indices))
    start, is_odd = first + offsets, offsets % 2
    corners = np.stack([start + is_odd, start + 1 - is_odd, start + 2], 1)
    triangles = indices[indices != -1][corners]
    return np.asarray(triangles[(triangles != np.roll(triangles, 1, 1)).all(1)])


def measure_runs(indices: Array) -> Array:
    """Return the lengths of the non-empty runs that -1 separates in `indices`."""
    sizes = np.diff(np.flatnonzero(indices == -1), prepend=-1, append=len(indices)) - 1
    return np.asarray(sizes[sizes > 0])


def count_triangles(polygon_sizes: Array) -> Array:
    """Return the (p,) triangle count of each polygon or strip."""
    return np.asarray(np.maximum(polygon_sizes - 2, 0))


def compute_run_offsets(run_sizes: Array) -> Array:
    """Return each element's offset within its run: 0, 1, 2, 0, 1 for `run_sizes` 3 and 2."""
    run_starts = np.cumsum(run_sizes) - run_sizes
    return np.asarray(np.arange(run_sizes.sum()) - np.repeat(run_starts, run_sizes))


def convert_to_indices(values: Array) -> Array:
    """Return `values` as int64, or raise `ScanError` if one is not a 32-bit integer."""
    if values.dtype.kind == "f":
        valid_mask = (np.abs(values) < 2**31) & (values == values.round())
        if not valid_mask.all():
            raise ScanError(f"an index must be a 32-bit integer, got {values[~valid_mask][0]}")
    return values.astype(np.int64)


def check_indices(indices: Array, count: int, item_name: str) -> None:
    """Raise `ScanError` unless all `indices` are in range for `count` items called `item_name`."""
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < count:
            raise ScanError(f"{item_name} index {index} is out of range; the file has {count}")


def gather_rows(values: Array, indices: Array, item_name: str) -> Array:
    """Return `values[indices]`, after `check_indices`."""
    check_indices(indices, len(values), item_name)
    return values.take(indices, axis=0)


def _enumerate_triangles(polygon_sizes: Array) -> tuple[Array, Array]:
    """Return, for each triangle, its polygon's first corner and its index within the polygon."""
    triangle_counts = count_triangles(polygon_sizes)
    check_size(triangles=int(triangle_counts.sum()))
    first_corners = np.repeat(np.cumsum(polygon_sizes) - polygon_sizes, triangle_counts)
    return first_corners, compute_run_offsets(triangle_counts)

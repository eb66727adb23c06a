"""A z-buffer rasteriser, with attribute interpolation and texture sampling."""

import cv2
import numpy as np

from fexframe.data import Array, Image, Mesh, View
from fexframe.geometry.jit import compile_kernel

UNTEXTURED_COLOUR = 0.75
"""The grey level, from 0 to 1, of a surface that has no colour."""


def rasterise(points: Array, triangles: Array, size: tuple[int, int]) -> View:
    """Return the nearest of (m, 3) `triangles` at each pixel of a (width, height) `size` image.

    `points` are (n, 3): column, row and depth, which increases towards the camera. Pixel centres
    have integer coordinates. Back faces are drawn; a triangle with a NaN vertex is skipped.
    """
    points = np.ascontiguousarray(points, np.float64)
    return View(*_rasterise_triangles(points, np.ascontiguousarray(triangles, np.int64), *size))


def interpolate(values: Array, triangles: Array, view: View) -> Image:
    """Return (n, k) per-vertex `values` as a k-channel image. `view` indexes into `triangles`."""
    values = np.ascontiguousarray(values, np.float32)
    return _interpolate_values(values, triangles, view.triangle, view.weights)


def has_colour_variation(mesh: Mesh) -> bool:
    """Return whether the colour of `mesh` varies. Exporters often add a constant colour."""
    samples = [
        texture[:: 1 + len(texture) // 64, :: 1 + texture.shape[1] // 64]
        for texture in mesh.textures
    ]
    if mesh.colours is not None:
        samples.append(mesh.colours)
    return any((sample != sample.reshape(-1, 3)[0]).any() for sample in samples)


def render_colour(mesh: Mesh, view: View) -> Image:
    """Return the unlit RGB image of `mesh` in `view`. Minified textures are prefiltered."""
    if mesh.colours is not None:
        image = interpolate(mesh.colours / 255, mesh.triangles, view)
    else:
        image = _fill_foreground(view.triangle, UNTEXTURED_COLOUR)
    for index, texture in enumerate(mesh.textures):
        assert mesh.uv is not None
        index_map = view.triangle
        if mesh.materials is not None:
            index_map = np.where(mesh.materials[index_map] == index, index_map, np.int32(-1))
        height, width = texture.shape[:2]
        minification = _estimate_texels_per_pixel(mesh.uv, index_map, view.weights, width, height)
        if minification >= 2:
            factor = 2 ** int(np.log2(minification))
            size = max(width // factor, 1), max(height // factor, 1)
            texture = cv2.resize(texture, size, interpolation=cv2.INTER_AREA)
        _sample_texture(image, np.ascontiguousarray(texture), mesh.uv, index_map, view.weights)
    return image


@compile_kernel
def _rasterise_triangles(
    points: Array, triangles: Array, width: int, height: int
) -> tuple[Array, Array, Array]:
    index_map = np.full((height, width), -1, np.int32)
    weights = np.zeros((height, width, 3), np.float32)
    depth = np.zeros((height, width), np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
        bx, by, bz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
        cx, cy, cz = points[c, 0] - ax, points[c, 1] - ay, points[c, 2] - az
        area = bx * cy - cx * by
        if not abs(area) > 1e-12:
            continue
        left, right = max(ax + min(0, bx, cx), 0), min(ax + max(0, bx, cx), width - 1)
        top, bottom = max(ay + min(0, by, cy), 0), min(ay + max(0, by, cy), height - 1)
        if left > right or top > bottom:
            continue
        bx, by, cx, cy = bx / area, by / area, cx / area, cy / area
        for row in range(int(np.ceil(top)), int(bottom) + 1):
            for column in range(int(np.ceil(left)), int(right) + 1):
                v = (column - ax) * cy - (row - ay) * cx
                w = (row - ay) * bx - (column - ax) * by
                if min(v, w, 1 - v - w) < -1e-7:
                    continue
                z = az + v * bz + w * cz
                if index_map[row, column] < 0 or z > depth[row, column]:
                    index_map[row, column], depth[row, column] = index, z
                    weights[row, column, 0] = 1 - v - w
                    weights[row, column, 1] = v
                    weights[row, column, 2] = w
    return index_map, weights, depth


@compile_kernel
def _interpolate_values(values: Array, triangles: Array, index_map: Array, weights: Array) -> Array:
    height, width = index_map.shape
    image = np.zeros((height, width, values.shape[1]), np.float32)
    for row in range(height):
        for column in range(width):
            index = index_map[row, column]
            if index < 0:
                continue
            a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
            for channel in range(values.shape[1]):
                image[row, column, channel] = (
                    weights[row, column, 0] * values[a, channel]
                    + weights[row, column, 1] * values[b, channel]
                    + weights[row, column, 2] * values[c, channel]
                )
    return image


@compile_kernel
def _fill_foreground(index_map: Array, grey_level: float) -> Array:
    image = np.zeros((index_map.shape[0], index_map.shape[1], 3), np.float32)
    for row in range(index_map.shape[0]):
        for column in range(index_map.shape[1]):
            if index_map[row, column] >= 0:
                for channel in range(3):
                    image[row, column, channel] = grey_level
    return image


@compile_kernel
def _interpolate_uv(
    uv: Array, index_map: Array, weights: Array, row: int, column: int
) -> tuple[float, float]:
    index = index_map[row, column]
    a, b, c = weights[row, column, 0], weights[row, column, 1], weights[row, column, 2]
    return (
        a * uv[index, 0, 0] + b * uv[index, 1, 0] + c * uv[index, 2, 0],
        a * uv[index, 0, 1] + b * uv[index, 1, 1] + c * uv[index, 2, 1],
    )


@compile_kernel
def _estimate_texels_per_pixel(
    uv: Array, index_map: Array, weights: Array, width: int, height: int
) -> float:
    """Return the median distance in texels between a sample of horizontally adjacent pixels."""
    distances = []
    for row in range(0, index_map.shape[0], 1 + index_map.shape[0] // 32):
        for column in range(1, index_map.shape[1], 1 + index_map.shape[1] // 32):
            if index_map[row, column] >= 0 and index_map[row, column - 1] >= 0:
                u, v = _interpolate_uv(uv, index_map, weights, row, column)
                left_u, left_v = _interpolate_uv(uv, index_map, weights, row, column - 1)
                distances.append(np.hypot((u - left_u) * width, (v - left_v) * height))
    return float(np.median(np.array(distances))) if distances else 1.0


@compile_kernel
def _sample_texture(
    image: Array, texture: Array, uv: Array, index_map: Array, weights: Array
) -> None:
    """Write bilinear samples of `texture` into `image` wherever `index_map` has a triangle."""
    height, width = texture.shape[:2]
    for row in range(index_map.shape[0]):
        for column in range(index_map.shape[1]):
            if index_map[row, column] < 0:
                continue
            u, v = _interpolate_uv(uv, index_map, weights, row, column)
            # Coordinates wrap, but those within rounding error of [0, 1] are clamped.
            u = u if -0.01 <= u <= 1.01 else u % 1
            v = v if -0.01 <= v <= 1.01 else v % 1
            x = min(max(u * width - 0.5, 0), width - 1)
            y = min(max((1 - v) * height - 0.5, 0), height - 1)
            left, top = int(x), int(y)
            right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
            x, y = x - left, y - top
            for channel in range(3):
                upper = (1 - x) * texture[top, left, channel] + x * texture[top, right, channel]
                lower = (1 - x) * texture[bottom, left, channel]
                lower += x * texture[bottom, right, channel]
                image[row, column, channel] = ((1 - y) * upper + y * lower) * (1 / 255)

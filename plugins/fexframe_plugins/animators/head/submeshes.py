"""Defines textured submeshes, and merges them into one mesh with a texture atlas."""

from collections.abc import Sequence

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import triangulate_grid

_PADDING_PIXELS = 8


@attrs.frozen(eq=False)
class TexturedSubmesh:
    """A part of a mesh with a separate texture.

    Attributes:
        pixel_coordinates: (n, 2) the column and row of each vertex in `texture`.
        texture: (height, width, 3) uint8.
    """

    vertices: Array
    triangles: Array
    pixel_coordinates: Array
    texture: Array


def build_grid_triangles(row_count: int, column_count: int, closed: bool = False) -> Array:
    """Triangulate a row-major vertex grid. `closed` connects the last column to the first."""
    indices = np.arange(row_count * column_count).reshape(row_count, column_count)
    return triangulate_grid(np.hstack([indices, indices[:, :1]]) if closed else indices)


def merge_into_atlas(submeshes: Sequence[TexturedSubmesh]) -> Mesh:
    """Concatenate `submeshes`. The atlas has the first texture above a row of the others."""
    # Padding prevents colour bleeding between textures in mipmaps.
    tiles = [
        cv2.copyMakeBorder(submesh.texture, *[_PADDING_PIXELS] * 4, cv2.BORDER_REPLICATE)
        for submesh in submeshes
    ]
    heights, widths = np.array([tile.shape[:2] for tile in tiles]).T
    origins = [(0, 0), *((left, heights[0]) for left in np.cumsum(widths[1:]) - widths[1:])]
    width, height = max(widths[0], widths[1:].sum()), heights[0] + heights[1:].max()
    # Downsampling is several times faster if the dimensions are multiples of 16.
    width, height = width + -width % 16, height + -height % 16
    atlas = np.zeros((height, width, 3), np.uint8)
    pixel_coordinates, triangle_blocks, vertex_count = [], [], 0
    for submesh, tile, (left, top) in zip(submeshes, tiles, origins, strict=True):
        atlas[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        pixel_coordinates.append(
            submesh.pixel_coordinates + np.array([left, top]) + _PADDING_PIXELS
        )
        triangle_blocks.append(submesh.triangles + vertex_count)
        vertex_count += len(submesh.vertices)
    uv = (np.vstack(pixel_coordinates) + 0.5) / (width, -height) + (0, 1)
    vertices = np.vstack([submesh.vertices for submesh in submeshes])
    triangles = np.vstack(triangle_blocks)
    return Mesh(vertices, triangles, uv[triangles], (atlas,))

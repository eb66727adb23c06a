"""Triangulates a range image."""

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.geometry.grids import build_grid_cells, number_valid_samples
from fexframe.geometry.surface import area_vectors
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.textures import TextureSource

_MAX_DEPTH_STEP = 12  # in median edge lengths; a larger step is a depth discontinuity


def triangulate_range_image(
    planes: Array, valid_mask: Array, uv: Array, texture_source: TextureSource | None
) -> ParsedMesh:
    """Connect neighbouring samples, facing +z. The vertices are the valid samples, row by row.

    Args:
        planes: (3, rows, columns) x, y and z.
        valid_mask: (rows, columns), False for a missing sample.
        uv: (2, rows, columns) texture coordinates.
        texture_source: The colour image, if there is one.
    """
    valid_mask = valid_mask & np.isfinite(planes).all(0)
    cells = build_grid_cells(number_valid_samples(valid_mask))
    corner_counts = (cells >= 0).sum(-1)
    quads, partial_cells = cells[corner_counts == 4], cells[corner_counts == 3]
    triangles = np.vstack(
        [quads[:, :3], quads[:, [0, 2, 3]], partial_cells[partial_cells >= 0].reshape(-1, 3)]
    )
    if not len(triangles):
        raise ScanError("the range image has no valid surface")
    vertices = np.ascontiguousarray(planes[:, valid_mask].T, np.float64)
    corners = vertices[triangles[:: len(triangles) // 1000 + 1]]
    edge_length = np.median(np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1))
    a, b, c = vertices[:, 2][triangles.T]
    depth_steps = np.maximum(np.maximum(a, b), c) - np.minimum(np.minimum(a, b), c)
    triangles = triangles[depth_steps <= _MAX_DEPTH_STEP * edge_length]
    if area_vectors(vertices, triangles)[:, 2].sum() < 0:
        triangles = triangles[:, ::-1]
    if texture_source is None:
        return ParsedMesh(vertices, triangles)
    corner_uv = np.ascontiguousarray(uv[:, valid_mask].T, np.float32).take(triangles, axis=0)
    return ParsedMesh(vertices, triangles, uv=corner_uv, texture_sources=[texture_source])

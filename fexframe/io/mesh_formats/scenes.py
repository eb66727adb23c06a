"""Merges the shapes of a scene graph into one mesh."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import DEFAULT_GREY, quantise_colours
from fexframe.io.mesh_formats.point_clouds import triangulate_point_cloud
from fexframe.io.mesh_formats.polygons import check_indices
from fexframe.io.mesh_formats.textures import FileReference, TextureSource


@attrs.frozen(eq=False)
class Submesh:
    """One shape. Submeshes with the same `vertices` object and transform share their vertices.

    Attributes:
        vertices: (n, 3) local coordinates.
        transform: (4, 4) local-to-world matrix.
        triangles: (m, 3) vertex indices; empty for a point cloud.
        colours: (n, 3) RGB from 0 to 1; NaN where undefined.
        uv: (m, 3, 2) texture coordinates.
        texture_source: The image that `uv` refers to.
        colour_error: Why the shape's colour cannot be read.
    """

    vertices: Array
    transform: Array
    triangles: Array
    colours: Array | None = None
    uv: Array | None = None
    texture_source: TextureSource | None = None
    colour_error: str = ""


def merge_submeshes(submeshes: Sequence[Submesh], has_split_vertices: bool = False) -> ParsedMesh:
    """Concatenate the surfaces in world coordinates; if there are none, triangulate the points."""
    if not submeshes:
        raise ScanError("the file contains no surface")
    surfaces = [submesh for submesh in submeshes if len(submesh.triangles)]
    blocks: dict[tuple[int, bytes], tuple[int, Array]] = {}
    vertex_blocks, triangle_blocks, vertex_count = [], [], 0
    for submesh in surfaces or submeshes:
        key, transform = (id(submesh.vertices), submesh.transform.tobytes()), submesh.transform
        if key not in blocks:
            check_size(vertices=vertex_count + len(submesh.vertices))
            blocks[key] = vertex_count, np.full(submesh.vertices.shape, np.nan, np.float32)
            vertex_blocks.append(submesh.vertices @ transform[:3, :3].T + transform[:3, 3])
            vertex_count += len(submesh.vertices)
        first_index, block_colours = blocks[key]
        if submesh.colours is not None:
            np.copyto(block_colours, np.clip(submesh.colours, 0, 1), where=np.isnan(block_colours))
        check_indices(submesh.triangles, len(submesh.vertices), "vertex")
        triangle_blocks.append(_correct_winding(submesh.triangles, submesh) + first_index)
    vertices = np.vstack(vertex_blocks)
    parsed = ParsedMesh(
        vertices,
        np.vstack(triangle_blocks) if surfaces else triangulate_point_cloud(vertices),
        _merge_colours([block_colours for _, block_colours in blocks.values()]),
        colour_error=next(filter(None, (submesh.colour_error for submesh in submeshes)), ""),
        has_split_vertices=has_split_vertices,
    )
    if any(submesh.texture_source is not None for submesh in surfaces):
        _merge_textures(parsed, surfaces)
    return parsed


def build_affine_matrix(linear: Array, translation: Array) -> Array:
    """Return the (4, 4) matrix of a (3, 3) `linear` map followed by a (3,) `translation`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, translation
    return matrix


def convert_quaternion_to_matrix(quaternion: Array) -> Array:
    """Return the (3, 3) rotation matrix of an (x, y, z, w) `quaternion`."""
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 * w * cross + 2 * cross @ cross)


def _merge_colours(blocks: list[Array]) -> Array | None:
    # One flat colour for each shape is a material colour, not scanned colour.
    if all(quantise_colours(block) is None for block in blocks):
        return None
    return quantise_colours(np.nan_to_num(np.vstack(blocks), nan=DEFAULT_GREY / 255))


def _merge_textures(parsed: ParsedMesh, surfaces: list[Submesh]) -> None:
    sources: dict[object, tuple[int, TextureSource]] = {}
    uv_blocks, materials = [], []
    for submesh in surfaces:
        source, index = submesh.texture_source, -1
        if source is not None:
            key = source if isinstance(source, FileReference) else id(source)
            index, _ = sources.setdefault(key, (len(sources), source))
        materials.append(index)
        if submesh.uv is None:
            uv_blocks.append(np.full((len(submesh.triangles), 3, 2), np.nan, np.float32))
        else:
            uv_blocks.append(_correct_winding(submesh.uv, submesh))
    parsed.uv = np.vstack(uv_blocks)
    parsed.texture_sources = [source for _, source in sources.values()]
    parsed.materials = np.repeat(materials, [len(submesh.triangles) for submesh in surfaces])


def _correct_winding(corner_values: Array, submesh: Submesh) -> Array:
    """Reverse the corners if the transform is a reflection, which would invert the normals."""
    return corner_values[:, ::-1] if np.linalg.det(submesh.transform) < 0 else corner_values

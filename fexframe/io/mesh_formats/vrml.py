"""Parses VRML 2, as BU-3DFE and 3dMD write it."""

import functools
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io import limits
from fexframe.io.contents import cache_by_file_stat
from fexframe.io.mesh_formats import polygons, scenes
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import average_at_vertices
from fexframe.io.mesh_formats.textures import (
    FileReference,
    TextureSource,
    apply_default_texture,
    decode_data_uri,
    find_texture_files,
)
from fexframe.io.mesh_formats.vrml_syntax import Node, parse_nodes
from fexframe.io.names import get_stem
from fexframe.io.text import strip_byte_order_mark

_URL_FIELD = re.compile(rb'url[\s\[]*((?:"[^"]*"[\s,]*)+)')
_MAX_NODE_COUNT = 100_000  # a few lines of USE can expand to billions


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    references = [FileReference(path, name) for name in _read_urls(file)]
    paths = find_texture_files(references)
    return paths or find_texture_files(_apply_default([], path))


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    text = strip_byte_order_mark(file.read(), path)
    if not text.lstrip().startswith(b"#VRML V2"):
        raise ScanError("the file is not VRML 2, which starts with '#VRML V2.0 utf8'")
    nodes = list(islice(_traverse_nodes(parse_nodes(text)), _MAX_NODE_COUNT))
    if len(nodes) == _MAX_NODE_COUNT:
        raise ScanError(f"the file has more than the limit of {_MAX_NODE_COUNT:,} nodes")
    shapes = [
        (node, transform)
        for node, transform in nodes
        if node.get_node("geometry").kind in ("IndexedFaceSet", "PointSet")
    ]
    sources = _resolve_textures([shape for shape, _ in shapes], text, path)
    get_vertices = functools.cache(lambda node: node.get_rows("point", 3))
    submeshes, triangle_count = [], 0
    for (shape, transform), source in zip(shapes, sources, strict=True):
        vertices = get_vertices(shape.get_node("geometry").get_node("coord"))
        submeshes.append(_build_submesh(shape, vertices, transform, source))
        triangle_count += len(submeshes[-1].triangles)
        limits.check_size(triangles=triangle_count)
    return scenes.merge_submeshes(submeshes)


@cache_by_file_stat
def _read_urls(file: BinaryIO) -> list[bytes]:
    names = (name for field in _URL_FIELD.findall(file.read()) for name in field.split(b'"')[1::2])
    return [name for name in dict.fromkeys(names) if not name.startswith(b"data:")]


def _apply_default(sources: list[TextureSource], path: Path) -> list[TextureSource]:
    is_bu3dfe_raw = get_stem(path).upper().endswith("_RAW")  # it shares the cropped mesh's texture
    return apply_default_texture(sources, path, [f"{get_stem(path)[:-4]}_F3D"] * is_bu3dfe_raw)


def _resolve_textures(shapes: list[Node], text: bytes, path: Path) -> list[TextureSource | None]:
    """Return the texture of each shape."""

    @functools.cache
    def resolve_node(texture: Node) -> TextureSource | None:
        if texture.kind == "PixelTexture":
            return _decode_pixel_texture(texture.get_rows("image", 1)[:, 0])
        names = [name for name in texture.get_items("url") if name and isinstance(name, bytes)]
        if names and names[0].startswith(b"data:"):
            return decode_data_uri(names[0])
        references = [
            FileReference(path, name, text.count(b"\n", 0, text.find(name)) + 1) for name in names
        ]
        existing_references = [
            reference for reference in references if find_texture_files([reference])
        ]
        return next(iter(existing_references or references), None)

    sources = [resolve_node(shape.get_node("appearance").get_node("texture")) for shape in shapes]
    declared_sources = [source for source in sources if source is not None]
    if not declared_sources and (default := _apply_default([], path)):
        has_uv = [shape.get_node("geometry").get_node("texCoord").kind for shape in shapes]
        return [default[0] if flag else None for flag in has_uv]
    if declared_sources and all(
        isinstance(source, FileReference) and source == declared_sources[0]
        for source in declared_sources
    ):
        replacement = _apply_default(declared_sources[:1], path)[0]
        return [None if source is None else replacement for source in sources]
    return sources


def _decode_pixel_texture(values: Array) -> Array | None:
    """Decode an SFImage: width, height, channel count, then packed pixels from the bottom row."""
    width, height, channel_count = map(int, values[:3]) if len(values) >= 3 else (0, 0, 0)
    limits.check_image_size(width, height)
    if len(values[3:]) != width * height or channel_count > 4:
        raise ScanError(
            f"a PixelTexture of {width} x {height} x {channel_count} has {len(values[3:]):,} pixels"
        )
    if not width * height * channel_count:
        return None
    pixels = values[3:].reshape(height, width, 1)[::-1] >> (0 if channel_count % 2 else 8)
    shifts = np.array([16, 8, 0] if channel_count > 2 else [0, 0, 0], np.uint32)
    return np.asarray((pixels >> shifts).astype(np.uint8))


def _traverse_nodes(root: Node) -> Iterator[tuple[Node, Array]]:
    """Yield each displayed node, depth first, with its (4, 4) local-to-world matrix."""
    stack = [(root, np.eye(4))]
    while stack:
        node, transform = stack.pop()
        if node.kind == "Inline":
            raise ScanError("Inline nodes are unsupported; export the file as one mesh")
        if node.kind == "Transform":
            transform = transform @ _compute_local_transform(node)
        yield node, transform
        choice_index = node.get_vector("whichChoice", -1)[0]
        choice = [child for n, child in enumerate(node.get_nodes("choice")) if n == choice_index]
        children = node.get_nodes("children") + node.get_nodes("level")[:1] + choice
        stack += [(child, transform) for child in reversed(children)]


def _compute_local_transform(node: Node) -> Array:
    def compute_rotation(field: str) -> Array:
        *axis, angle = node.get_vector(field, 0, 0, 1, 0)
        if not (length := np.linalg.norm(axis)):
            return np.eye(3)
        quaternion = np.append(np.sin(angle / 2) / length * np.array(axis), np.cos(angle / 2))
        return scenes.convert_quaternion_to_matrix(quaternion)

    axes, centre = compute_rotation("scaleOrientation"), node.get_vector("center", 0, 0, 0)
    linear = compute_rotation("rotation") @ (axes * node.get_vector("scale", 1, 1, 1)) @ axes.T
    translation = node.get_vector("translation", 0, 0, 0) + centre - linear @ centre
    return scenes.build_affine_matrix(linear, translation)


def _build_submesh(
    shape: Node, vertices: Array, transform: Array, texture_source: TextureSource | None
) -> scenes.Submesh:
    geometry = shape.get_node("geometry")

    def read_indices(field: str) -> Array:
        indices = polygons.convert_to_indices(geometry.get_rows(field, 1)[:, 0])
        return np.asarray(indices[indices != -1])

    polygon_sizes = polygons.measure_runs(geometry.get_rows("coordIndex", 1)[:, 0])
    vertex_indices = read_indices("coordIndex")
    winding = -1 if geometry.get_items("ccw") == [False] else 1

    def triangulate_field(field: str) -> Array:
        indices = vertex_indices if field == "coordIndex" else read_indices(field)
        indices = indices if len(indices) else vertex_indices
        if len(indices) != len(vertex_indices):
            raise ScanError(
                f"{field} has {len(indices):,} corners, but coordIndex has {len(vertex_indices):,}"
            )
        return polygons.triangulate_polygons(polygon_sizes, indices)[:, ::winding]

    triangles = triangulate_field("coordIndex")
    colours = uv = None
    if len(palette := geometry.get_node("color").get_rows("color", 3)):
        palette = palette / 255 if np.nanmax(palette, initial=0) > 1.5 else palette
        if not len(triangles):
            colours = polygons.gather_rows(palette, np.arange(len(vertices)), "colour")
        else:
            if geometry.get_items("colorPerVertex") == [False]:
                face_indices, colour_indices = (
                    np.arange(len(polygon_sizes)),
                    read_indices("colorIndex"),
                )
                if len(colour_indices):
                    face_indices = polygons.gather_rows(colour_indices, face_indices, "colorIndex")
                indices = np.repeat(face_indices, polygons.count_triangles(polygon_sizes))
            else:
                indices = triangulate_field("colorIndex")
            corner_colours = polygons.gather_rows(palette, indices, "colour")
            colours = average_at_vertices(corner_colours, triangles, len(vertices))
    if texture_source is not None and len(vertices):
        uv_rows = geometry.get_node("texCoord").get_rows("point", 2)
        uv_indices = triangulate_field("texCoordIndex") if len(uv_rows) else triangles
        uv_rows = uv_rows if len(uv_rows) else _compute_default_uv(vertices)
        uv_rows = _transform_uv(uv_rows, shape.get_node("appearance").get_node("textureTransform"))
        uv = polygons.gather_rows(uv_rows, uv_indices, "texture coordinate")
    return scenes.Submesh(vertices, transform, triangles, colours, uv, texture_source)


def _compute_default_uv(vertices: Array) -> Array:
    """Apply the standard's default: a projection onto the two longest axes of the bounding box."""
    minimum = np.fmin.reduce(vertices)
    extents = np.fmax.reduce(vertices) - minimum
    axes = np.argsort(-extents, kind="stable")[:2]
    return np.asarray((vertices - minimum)[:, axes] / extents.max())


def _transform_uv(uv: Array, node: Node) -> Array:
    centre, angle = node.get_vector("center", 0, 0), node.get_vector("rotation", 0)[0]
    cos, sin = np.cos(angle), np.sin(angle)
    rotated = (uv + node.get_vector("translation", 0, 0) + centre) @ [[cos, sin], [-sin, cos]]
    return np.asarray(rotated * node.get_vector("scale", 1, 1) - centre, np.float32)

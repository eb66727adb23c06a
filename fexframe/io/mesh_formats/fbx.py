"""Reads FBX with Assimp. Its Python binding omits embedded images, so they are parsed here."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError, format_error
from fexframe.io import limits
from fexframe.io.contents import cache_by_file_stat
from fexframe.io.mesh_formats import polygons, scenes
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.extras import import_extra
from fexframe.io.mesh_formats.textures import (
    FileReference,
    TextureSource,
    apply_default_texture,
    decode_data_uri,
    find_texture_files,
)
from fexframe.io.text import decode_text

_BINARY_SIGNATURE = b"Kaydara FBX Binary"
_ARRAY_ITEM_SIZES = {b"b": 1, b"i": 4, b"f": 4, b"l": 8, b"d": 8}
_BASE_COLOUR_NAME = re.compile(rb"albedo|base_?colou?r|diffuse", re.IGNORECASE)
_TEXT_RECORD = re.compile(rb'\b(RelativeFilename|Content):[\s,]*((?:"[^"]*"[\s,]*)+)')


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    references = [FileReference(path, name) for name in _read_external_names(file)]
    return find_texture_files(references) or find_texture_files(apply_default_texture([], path))


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    assimp = import_extra("assimp_py", "fbx")
    images = _read_images(file.read())
    try:
        scene = assimp.import_file(
            str(path), assimp.Process_Triangulate | assimp.Process_SortByPType
        )
    except (RuntimeError, ValueError) as error:
        raise ScanError(f"the file is not valid FBX ({format_error(error)})") from error
    slots = (assimp.TextureType_DIFFUSE, assimp.TextureType_EMISSIVE, assimp.TextureType_AMBIENT)
    names = [
        next((name for slot in slots for name in material.get("TEXTURES", {}).get(slot, ())), "")
        for material in scene.materials
    ]
    # The binding also omits the base colour slot of physically based materials.
    base_colour_names = [name for name in images if _BASE_COLOUR_NAME.search(name)]
    if names == [""] and len(base_colour_names) == 1:
        names = [decode_text(base_colour_names[0], path)]
    sources = _resolve_textures(names, images, path)
    submeshes, triangle_count = [], 0
    for mesh, transform in _traverse_meshes(scene):
        submesh = _build_submesh(mesh, transform, sources[mesh.material_index], any(names))
        submeshes.append(submesh)
        triangle_count += len(submesh.triangles)
        limits.check_size(triangles=triangle_count)
    parsed = scenes.merge_submeshes(submeshes, has_split_vertices=True)
    if images and not parsed.texture_sources:
        parsed.colour_error = "the file has images, but none is a material's diffuse texture"
    return parsed


def _resolve_textures(
    names: list[str], images: dict[bytes, bytes], path: Path
) -> list[TextureSource | None]:
    """Return the texture of each material, given its texture's name or an empty string."""
    embedded = [content for content in images.values() if content]
    if not any(names):
        defaults = apply_default_texture([], path)
        return [defaults[0] if defaults else None] * len(names)
    sources: dict[str, TextureSource] = {}
    for name in filter(None, names):
        if content := images.get(name.encode()):
            sources[name] = content
        elif re.fullmatch(r"\*\d+", name) and int(name[1:]) < len(embedded):
            sources[name] = embedded[int(name[1:])]
        else:
            sources[name] = FileReference(path, name.encode())
    sources = dict(zip(sources, apply_default_texture([*sources.values()], path), strict=True))
    return [sources.get(name) for name in names]


def _traverse_meshes(scene: Any) -> Iterator[tuple[Any, Array]]:
    """Yield each mesh instance with its (4, 4) local-to-world matrix."""
    stack = [(scene.root_node, np.eye(4))]
    while stack:
        node, parent_transform = stack.pop()
        transform = parent_transform @ np.array(node.transformation)
        yield from ((scene.meshes[index], transform) for index in node.mesh_indices)
        stack += [(child, transform) for child in reversed(node.children)]


def _build_submesh(
    mesh: Any, transform: Array, source: TextureSource | None, is_assigned: bool
) -> scenes.Submesh:
    vertices = np.array(mesh.vertices, np.float64).reshape(-1, 3)
    indices = np.array(mesh.indices if mesh.num_indices == 3 * mesh.num_faces else [], np.int64)
    triangles = indices.reshape(-1, 3)
    colours = np.array(mesh.colors[0]).reshape(len(vertices), -1)[:, :3] if mesh.colors else None
    if not mesh.texcoords:
        return scenes.Submesh(
            vertices, transform, triangles, colours, None, source if is_assigned else None
        )
    vertex_uv = np.array(mesh.texcoords[0]).reshape(len(vertices), -1)[:, :2]
    uv = polygons.gather_rows(vertex_uv, triangles, "texture coordinate")
    return scenes.Submesh(vertices, transform, triangles, colours, uv, source)


@cache_by_file_stat
def _read_external_names(file: BinaryIO) -> list[bytes]:
    return [name for name, content in _read_images(file.read()).items() if not content]


def _read_images(data: bytes) -> dict[bytes, bytes]:
    """Return the content of each image by file name; it is empty for an external image."""
    images: dict[bytes, bytes] = {}
    name = b""
    is_binary = data.startswith(_BINARY_SIGNATURE)
    for keyword, value in _scan_binary_records(data) if is_binary else _scan_text_records(data):
        if keyword == b"RelativeFilename":
            name = value
            images.setdefault(name, b"")
        elif keyword == b"Content" and value:
            images[name] = value
    return {name: content for name, content in images.items() if name or content}


def _scan_text_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    for keyword, strings in _TEXT_RECORD.findall(data):
        chunks = strings.split(b'"')[1::2]
        if keyword == b"Content":
            chunks = [decode_data_uri(b"," + chunk) for chunk in chunks]
        yield keyword, b"".join(chunks)


def _scan_binary_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and first string of each record, and check the sizes of compressed arrays."""
    try:
        layout = struct.Struct("<3QB" if struct.unpack_from("<I", data, 23)[0] >= 7500 else "<3IB")
        offset, top_level_end, array_byte_count = 27, 0, 0
        while True:
            end, _, property_byte_count, name_length = layout.unpack_from(data, offset)
            if offset >= top_level_end and not (top_level_end := end):
                return  # the null record after the last top-level record
            start = offset + layout.size + name_length
            name, type_code = data[start - name_length : start], data[start : start + 1]
            offset = start + property_byte_count
            if not property_byte_count or type_code not in (*_ARRAY_ITEM_SIZES, b"S", b"R"):
                continue
            (length,) = struct.unpack_from("<I", data, start + 1)
            if type_code in _ARRAY_ITEM_SIZES:
                array_byte_count += length * _ARRAY_ITEM_SIZES[type_code]
                limits.check_decompressed_size(array_byte_count)
                limits.check_size(
                    triangles=length // 3 if name == b"PolygonVertexIndex" else 0,
                    vertices=length // 3 if name == b"Vertices" else 0,
                )
            else:
                yield name, data[start + 5 : min(start + 5 + length, offset)]
    except (struct.error, OverflowError) as error:
        raise ScanError("the file is truncated or corrupt") from error

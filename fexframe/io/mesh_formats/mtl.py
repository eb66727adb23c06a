"""Parses the material libraries of an OBJ."""

import contextlib
import re
from pathlib import Path, PureWindowsPath

import attrs

from fexframe.errors import ScanError
from fexframe.io.limits import read_bytes
from fexframe.io.mesh_formats.textures import FileReference
from fexframe.io.names import find_file, get_stem
from fexframe.io.text import strip_byte_order_mark

_STATEMENT = re.compile(rb"\s*(newmtl|kd|map_k[dae])\b\s*([^\0]*)", re.IGNORECASE)
_MAP_OPTION = re.compile(
    rb"-(?:([sot])((?:\s+[-+.\d]+(?=\s)){1,3})|mm\s+\S+\s+\S+"
    rb"|(?:blend[uv]|bm|boost|cc|clamp|imfchan|texres|type|colorspace)\s+\S+)\s+"
)
_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


@attrs.define
class Material:
    """A material's texture, the transform of its texture coordinates, and its diffuse colour."""

    texture: FileReference | None = None
    uv_scale: tuple[float, ...] = (1.0, 1.0)
    uv_offset: tuple[float, ...] = (0.0, 0.0)
    diffuse_colour: tuple[float, ...] = (0.7, 0.7, 0.7)


def find_library(reference: FileReference) -> Path | None:
    """Return the referenced library or, since files get renamed, the one named after the OBJ."""
    path = reference.source_path
    names = [f"{get_stem(path)}.mtl", f"{path.name}.mtl"]
    with contextlib.suppress(ScanError):
        name = reference.decode_name()
        names = [name, PureWindowsPath(name).name, *names]
    return next(filter(None, (find_file(path.parent, name) for name in names)), None)


def read_materials(path: Path) -> dict[bytes, Material]:
    """Return the materials of the library `path` by name. Names are compared, never decoded."""
    materials: dict[bytes, Material] = {}
    material_name = b""
    text = strip_byte_order_mark(read_bytes(path), path) if path.stat().st_size else b""
    for line_number, line in enumerate(text.splitlines(), 1):
        if not (statement := _STATEMENT.match(line)):
            continue
        keyword, value = statement[1].lower(), statement[2].strip()
        if keyword == b"newmtl":
            material_name = value
            materials[material_name] = Material()
            continue
        material = materials.setdefault(material_name, Material())
        if keyword == b"kd":
            material.diffuse_colour = _parse_vector(value, material.diffuse_colour)
        elif value and (keyword == b"map_kd" or not material.texture):
            material.uv_scale, material.uv_offset, name = _parse_map(value)
            material.texture = FileReference(path, name, line_number)
    return materials


def _parse_map(arguments: bytes) -> tuple[tuple[float, ...], tuple[float, ...], bytes]:
    """Return the scale, the offset and the file name of a `map_Kd` statement."""
    vectors: dict[bytes, tuple[float, ...]] = {b"s": (1.0, 1.0), b"o": (0.0, 0.0)}
    while option := _MAP_OPTION.match(arguments):
        if option[1] in vectors:
            vectors[option[1]] = _parse_vector(option[2], vectors[option[1]])
        arguments = arguments[option.end() :]
    return vectors[b"s"], vectors[b"o"], arguments


def _parse_vector(text: bytes, defaults: tuple[float, ...]) -> tuple[float, ...]:
    values = tuple(map(float, _NUMBER.findall(text)[: len(defaults)]))
    return values + defaults[len(values) :]

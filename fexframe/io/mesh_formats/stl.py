"""Parses binary and text STL."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import tokens
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.colours import quantise_colours

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_BYTE_COUNT = 84


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    return []


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    prefix = file.read(512)
    file.seek(0)
    # Binary files may start with "solid" too, but their count or facets contain a zero byte.
    is_text = b"solid" in prefix[:20].lower() and b"\0" not in prefix
    corners, colours = (_parse_text(file.read()), None) if is_text else _parse_binary(file)
    triangles = np.arange(len(corners)).reshape(-1, 3)
    return ParsedMesh(corners, triangles, colours, has_split_vertices=True)


def _parse_binary(file: BinaryIO) -> tuple[Array, Array | None]:
    header = file.read(_HEADER_BYTE_COUNT)
    facet_count = int.from_bytes(header[-4:], "little")
    check_size(triangles=facet_count)
    body = file.read(facet_count * _FACET.itemsize)
    if len(body) < facet_count * _FACET.itemsize:
        raise ScanError(f"the file is truncated within its {facet_count:,} triangles")
    facets = np.frombuffer(body, _FACET)
    return facets["corners"].reshape(-1, 3), _unpack_colours(facets["attribute"], header)


def _unpack_colours(attributes: Array, header: bytes) -> Array | None:
    """Return corner colours from 15-bit facet colours, in Magics' or VisCAM's layout."""
    is_magics = b"COLOR=" in header
    valid_mask = (attributes >> 15) != is_magics
    if not valid_mask.any():
        return None
    channels = (attributes[:, None] >> ([0, 5, 10] if is_magics else [10, 5, 0]) & 31) / 31
    return quantise_colours(np.repeat(np.where(valid_mask[:, None], channels, np.nan), 3, 0))


def _parse_text(text: bytes) -> Array:
    text = text.lower()
    if text.rfind(b"endsolid") < text.rfind(b"facet"):
        raise ScanError("the file is truncated: it has no 'endsolid'")
    rows = re.findall(rb"vertex([ \t][^\r\n]*)", text)
    numbers = tokens.parse_numbers(b"\n".join(rows))
    if len(numbers) != 3 * len(rows) or len(rows) != 3 * text.count(b"endloop"):
        raise ScanError("a facet does not have three vertices of three numbers each")
    return numbers.reshape(-1, 3)

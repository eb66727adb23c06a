"""Parses the range images of the Bosphorus database: `.bnt`."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.errors import ScanError
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.range_images import triangulate_range_image
from fexframe.io.mesh_formats.textures import FileReference, find_image, find_texture_files


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    source = _select_texture(path, _read_header(file)[3])
    return find_texture_files([source] if source else [])


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    row_count, column_count, invalid_depth, image_name = _read_header(file)
    byte_count = 5 * row_count * column_count * 8
    body = file.read(byte_count)
    if len(body) < byte_count:
        raise ScanError(f"the file is truncated within its {row_count} x {column_count} samples")
    planes = np.frombuffer(body, "<f8").reshape(5, row_count, column_count)
    uv = np.stack([planes[3], 1 - planes[4]])  # the format's v runs downwards
    source = _select_texture(path, image_name)
    return triangulate_range_image(planes[:3], planes[2] != invalid_depth, uv, source)


def _read_header(file: BinaryIO) -> tuple[int, int, float, bytes]:
    """Return the row and column counts, the depth of a missing sample, and the image's name."""
    try:
        row_count, column_count, invalid_depth, length = struct.unpack("<HHdH", file.read(14))
        image_name, value_count = struct.unpack(f"<{length}sI", file.read(length + 4))
    except struct.error as error:
        raise ScanError("the file is truncated within its header") from error
    check_size(triangles=2 * row_count * column_count)
    if value_count != 5 * row_count * column_count:
        raise ScanError("the header is not that of a Bosphorus range image")
    return row_count, column_count, invalid_depth, image_name.strip(b"\0 ")


def _select_texture(path: Path, image_name: bytes) -> Path | FileReference | None:
    # The file's own stem has priority: a renamed scan still contains its old image's name.
    image_path = find_image(path.parent, f"{path.stem}.png")
    return image_path or (FileReference(path, image_name) if image_name else None)

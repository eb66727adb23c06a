"""Parses the range images of FRGC and Notre Dame: `.abs`, optionally gzipped."""

import gzip
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fexframe.errors import ScanError
from fexframe.io.limits import check_size
from fexframe.io.mesh_formats import tokens
from fexframe.io.mesh_formats.archives import is_gzipped, translate_decompression_errors
from fexframe.io.mesh_formats.assembly import ParsedMesh
from fexframe.io.mesh_formats.range_images import triangulate_range_image
from fexframe.io.names import find_file, get_stem

_HEADER = re.compile(rb"\s*(\d{1,9})\s+rows\s+(\d{1,9})\s+columns\s+pixels[^\r\n]*", re.IGNORECASE)
_MAX_BYTES_PER_NUMBER = 32


def find_colour_image(path: Path) -> Path | None:
    """Return the image captured with the scan `path`: it has the next number, or else the same."""
    stems = [get_stem(path)]
    if match := re.fullmatch(r"(\d+d)(\d+)", get_stem(path), re.IGNORECASE):
        stems.insert(0, f"{match[1]}{int(match[2]) + 1:0{len(match[2])}d}")
    names = (image_stem + suffix for image_stem in stems for suffix in (".ppm", ".png", ".jpg"))
    return next(filter(None, (find_file(path.parent, name) for name in names)), None)


def find_dependencies(file: BinaryIO, path: Path) -> list[Path]:
    return list(filter(None, [find_colour_image(path)]))


def parse_mesh(file: BinaryIO, path: Path) -> ParsedMesh:
    # The header bounds the decompressed size more tightly than `open_gzip` can.
    stream = gzip.GzipFile(fileobj=file) if is_gzipped(file) else file
    with translate_decompression_errors():
        text = stream.read(200)
        if not (header := _HEADER.match(text)):
            raise ScanError("the file does not start with the rows and columns of a range image")
        height, width = int(header[1]), int(header[2])
        check_size(triangles=2 * height * width)
        text += stream.read(4 * height * width * _MAX_BYTES_PER_NUMBER)
        if stream.read(1):
            raise ScanError(f"the file exceeds the maximum size for {height} x {width} samples")
    numbers = tokens.parse_numbers(text, header.end())
    if len(numbers) != 4 * height * width or not len(numbers):
        raise ScanError(
            f"the file is truncated or corrupt: {len(numbers):,} numbers for {height} x {width} "
            "samples"
        )
    planes = numbers.reshape(4, height, width)
    u, v = np.meshgrid((np.arange(width) + 0.5) / width, 1 - (np.arange(height) + 0.5) / height)
    return triangulate_range_image(
        planes[1:], planes[0] != 0, np.stack([u, v]), find_colour_image(path)
    )

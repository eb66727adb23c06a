"""Defines the size limits of input files, and opens files within them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fexframe.errors import ScanError
from fexframe.io.text import decode_text

MAX_TRIANGLES = 20_000_000
MAX_VERTICES = 60_000_000
MAX_IMAGE_SIDE = 16_384
MAX_BYTES = 2 * 1024**3
MAX_ARCHIVE_MEMBERS = 10_000


def check_size(triangles: int = 0, vertices: int = 0) -> None:
    """Raise `ScanError` if the count of `triangles` or `vertices` is over its limit."""
    if triangles > MAX_TRIANGLES:
        raise ScanError(f"the mesh has more than the limit of {MAX_TRIANGLES:,} triangles")
    if vertices > MAX_VERTICES:
        raise ScanError(f"the mesh has more than the limit of {MAX_VERTICES:,} vertices")


def check_image_size(width: int, height: int) -> None:
    """Raise `ScanError` if `width` or `height`, in pixels, is over the limit."""
    if max(width, height) > MAX_IMAGE_SIDE:
        raise ScanError(
            f"the image is {width:,} x {height:,}; the limit is {MAX_IMAGE_SIDE:,} pixels a side"
        )


def check_decompressed_size(byte_count: int) -> None:
    """Raise `ScanError` if `byte_count` is over the limit on the size of a file."""
    if byte_count > MAX_BYTES:
        raise ScanError(f"the decompressed data is larger than the limit of {MAX_BYTES >> 30} GB")


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for binary reading. An `OSError` or `ScanError` in the block names the file."""
    try:
        if not path.is_file():
            raise ScanError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        size = path.stat().st_size
        if not size:
            raise ScanError(f"{path} is empty")
        if size > MAX_BYTES:
            raise ScanError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB")
        with path.open("rb") as file:
            try:
                yield file
            except ScanError as error:
                raise ScanError(f"{path.name}: {error}") from error
    except OSError as error:
        raise ScanError(f"cannot read {path}: {error.strerror or error}") from error


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`; raise `ScanError` if it is missing, empty or too large."""
    with open_input(path) as file:
        return file.read()


def read_text(path: Path) -> str:
    """Return the content of `path` as `decode_text` decodes it."""
    return decode_text(read_bytes(path), path)

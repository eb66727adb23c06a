"""Finds and decodes the images that a mesh file refers to."""

import base64
import binascii
import contextlib
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.images import IMAGE_FORMATS, decode_image, read_image
from fexframe.io.names import find_file, get_stem
from fexframe.io.text import decode_text

_UDIM_TOKEN = re.compile(rb"<udim>|%3Cudim%3E|%\(udim\)d", re.IGNORECASE)
_UDIM_TILES = range(1001, 1101)
# Undecodable formats are found too, so that they are reported and not ignored.
_TEXTURE_SUFFIXES = (*IMAGE_FORMATS, ".exr", ".dds", ".ktx2", ".heic")
_DEFAULT_NAME_ENDINGS = ("", "_texture0", "_texture", "_diffuse", "_albedo")


@attrs.frozen
class FileReference:
    """A file name as it is encoded in another file. It is decoded only when used.

    Attributes:
        source_path: The file that contains the name.
        encoded_name: The name, relative to the directory of `source_path`.
        line_number: The line of `source_path` that contains the name.
    """

    source_path: Path
    encoded_name: bytes
    line_number: int = attrs.field(default=1, eq=False)

    def decode_name(self) -> str:
        """Return the name, or raise a `ScanError` that gives its line and the required encoding."""
        preceding_lines = b"\n" * (self.line_number - 1)
        return decode_text(preceding_lines + self.encoded_name, self.source_path).strip()

    def format_missing_error(self, file_kind: str) -> str:
        """Return why the referenced file, described as `file_kind`, was not found."""
        try:
            return f"the {file_kind} {self.decode_name()!r} is missing"
        except ScanError as error:
            return str(error)


type TextureSource = FileReference | Path | bytes | Array
"""A name to resolve, an image file, the content of one, or (height, width, 3) uint8 pixels."""


def find_image(directory: Path, name: str) -> Path | None:
    """Return the image `name`, or one with its stem in `directory`: exporters move and convert."""
    base_name = PureWindowsPath(name.strip('"'))
    names = (name, base_name.name, *(base_name.stem + suffix for suffix in _TEXTURE_SUFFIXES))
    return next(filter(None, (find_file(directory, candidate) for candidate in names)), None)


def find_texture_files(sources: Iterable[TextureSource]) -> list[Path]:
    """Return the existing files of `sources`, with every tile of a UDIM set."""
    paths: list[Path | None] = []
    for source in sources:
        if isinstance(source, Path):
            paths.append(source)
        elif isinstance(source, FileReference) and is_udim(source):
            paths += [_resolve_reference(select_udim_tile(source, tile)) for tile in _UDIM_TILES]
        elif isinstance(source, FileReference):
            paths.append(_resolve_reference(source))
    return list(dict.fromkeys(filter(None, paths)))


def apply_default_texture(
    sources: Sequence[TextureSource], mesh_path: Path, other_stems: Iterable[str] = ()
) -> list[TextureSource]:
    """Return `sources`, or the image named after the mesh if they are none or one missing file.

    Renaming a scan's files leaves the old names inside them, and some exporters write no name.
    """
    if len(sources) > 1 or any(
        not isinstance(source, FileReference) or is_udim(source) or _resolve_reference(source)
        for source in sources
    ):
        return list(sources)
    stems = [*(get_stem(mesh_path) + ending for ending in _DEFAULT_NAME_ENDINGS), *other_stems]
    images = (find_image(mesh_path.parent, f"{image_stem}.png") for image_stem in stems)
    image_path = next(filter(None, images), None)
    return [image_path] if image_path else list(sources)


def load_texture(source: TextureSource) -> Array:
    """Return the (height, width, 3) uint8 image of `source`, or raise `ScanError`."""
    if isinstance(source, FileReference):
        if not (path := _resolve_reference(source)):
            raise ScanError(source.format_missing_error("texture"))
        return read_image(path, upright=False)
    if isinstance(source, Path):
        return read_image(source, upright=False)
    return decode_image(io.BytesIO(source)) if isinstance(source, bytes) else source


def decode_data_uri(uri: bytes) -> bytes:
    """Return the content of a base64 `data:` URI."""
    try:
        return base64.b64decode(uri.partition(b",")[2])
    except binascii.Error as error:
        raise ScanError(f"the embedded base64 data is corrupt ({error})") from error


def is_udim(reference: FileReference) -> bool:
    """Return whether `reference` names a set of UDIM tiles."""
    return bool(_UDIM_TOKEN.search(reference.encoded_name))


def select_udim_tile(reference: FileReference, tile: int) -> FileReference:
    """Return the reference to one `tile` of a UDIM set."""
    name = _UDIM_TOKEN.sub(b"%d" % tile, reference.encoded_name)
    return attrs.evolve(reference, encoded_name=name)


def split_udim_coordinates(uv: Array) -> tuple[Array, Array]:
    """Return the (m,) UDIM tile of each triangle in (m, 3, 2) `uv`, and `uv` within that tile."""
    cells = np.clip(np.floor(uv.mean(1)), 0, 9).astype(np.int64)
    return _UDIM_TILES.start + cells @ [1, 10], uv - cells[:, None]


def _resolve_reference(reference: FileReference) -> Path | None:
    with contextlib.suppress(ScanError):
        name, directory = reference.decode_name(), reference.source_path.parent
        paths = (
            find_image(directory, spelling) for spelling in dict.fromkeys([name, unquote(name)])
        )
        return next(filter(None, paths), None)
    return None

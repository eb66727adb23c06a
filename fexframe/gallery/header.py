"""Stores a gallery's method, with a copy of each file that it names, such as an eye model.

The copies make a gallery relocatable, and independent of later retraining.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fexframe.components.options import iterate_strings, map_leaves, unstructure_options
from fexframe.components.structuring import structure_options
from fexframe.digests import digest
from fexframe.errors import FexframeError
from fexframe.gallery.method import GalleryMethod
from fexframe.io.archive import Format
from fexframe.io.files import write_file

HEADER_FILE, METHOD_FILES_DIRECTORY = "gallery.npz", "method-files"

_HEADER_FORMAT = Format("gallery", 1)
_MAX_COPY_SIZE_MB = 200


def serialise_method(method: GalleryMethod) -> dict[str, Any]:
    """Return `method` as JSON data, in which each file is named by its content hash."""
    options = unstructure_options(method)
    for path in _list_option_paths(options):
        _check_copy_size(path)
    table: dict[str, Any] = json.loads(json.dumps(options, default=_compute_copy_name))
    _check_plugins_installed(table)
    return table


def write_header(directory: Path, method: GalleryMethod) -> None:
    """Write `method`, and a copy of each file that it names, to `directory`."""
    for path in _list_option_paths(unstructure_options(method)):
        if directory.resolve().is_relative_to(path.resolve()):
            raise FexframeError(f"gallery must be outside {path}, which it copies, not {directory}")
        copy_path = directory / _compute_copy_name(path)
        (directory / METHOD_FILES_DIRECTORY).mkdir(0o700, exist_ok=True)
        for file in _list_files(path):
            write_file(copy_path / file.relative_to(path), file.read_bytes(), private=True)
    _HEADER_FORMAT.write(
        directory / HEADER_FILE, {"method": serialise_method(method)}, private=True
    )


def read_header(directory: Path) -> Mapping[str, Any]:
    """Return the serialised method in `directory`, without loading its plugins."""
    if not (directory / HEADER_FILE).is_file():
        raise FexframeError(f"there is no gallery at {directory}; `fexframe enroll` creates one")
    table: Mapping[str, Any] = _HEADER_FORMAT.read(directory / HEADER_FILE).get("method", {})
    return table


def read_method(directory: Path) -> GalleryMethod:
    """Return the method of the gallery in `directory`."""
    _check_plugins_installed(table := read_header(directory))
    return structure_options(table, GalleryMethod, "the gallery's method", directory)


def _compute_copy_name(path: Path) -> str:
    content = {file.relative_to(path).as_posix(): file for file in _list_files(path)}
    return f"{METHOD_FILES_DIRECTORY}/{digest(content)[:32]}{path.suffix if path.is_file() else ''}"


def _list_files(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def _check_copy_size(path: Path) -> None:
    if not path.exists():
        raise FexframeError(f"{path} does not exist")
    size_mb = sum(file.stat().st_size for file in _list_files(path)) / 1e6
    if size_mb > _MAX_COPY_SIZE_MB:
        raise FexframeError(
            f"{path} must be at most {_MAX_COPY_SIZE_MB} MB to be copied into the gallery, not "
            f"{size_mb:.0f} MB; use a directory that contains only the models"
        )


def _check_plugins_installed(table: Mapping[str, Any]) -> None:
    """Reject import strings in `table`: a gallery is untrusted input, and must run no code."""
    for text in iterate_strings(table):
        if ":" in text:
            raise FexframeError(f"a gallery can use installed plugins only, not '{text}'")


def _list_option_paths(options: object) -> list[Path]:
    leaves: list[object] = []
    map_leaves(leaves.append, options)
    return [leaf for leaf in leaves if isinstance(leaf, Path)]

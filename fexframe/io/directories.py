"""Finds the tables that describe a directory of scans or photographs."""

from pathlib import Path

from fexframe.io.match_files import SUPPORT_FILE, TABLE_FILE, TEMPLATE_FILE, is_match_output
from fexframe.io.names import find_file


def find_manifest(directory: Path) -> Path | None:
    """Return the `manifest.csv` in `directory`, or else its `manifest.xlsx`, or None."""
    return find_file(directory, "manifest.csv") or find_file(directory, "manifest.xlsx")


def find_photo_table(directory: Path) -> Path | None:
    """Return the `photos.csv` in `directory`, or None."""
    return find_file(directory, "photos.csv")


def list_input_paths(path: Path) -> list[Path]:
    """Return the input `path`, and the tables and match files that may be read with it."""
    directory = path.parent if path.name == TABLE_FILE else path
    match_names = (TABLE_FILE, TEMPLATE_FILE, SUPPORT_FILE) if is_match_output(directory) else ()
    tables = filter(None, [find_manifest(path), find_photo_table(path)])
    return [path, *tables, *(directory / name for name in match_names)]

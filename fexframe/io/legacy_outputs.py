"""Identifies the unedited outputs of fexframe 0.1.0, which kept no ledger for these commands."""

import contextlib
import csv
import html
import re
from collections.abc import Set
from pathlib import Path

from fexframe.errors import FexframeError
from fexframe.io.match_files import SUPPORT_FILE, TABLE_FILE, TEMPLATE_FILE, get_mesh_name
from fexframe.io.outputs import OutputDirectory
from fexframe.io.signatures import has_output_signature, read_head
from fexframe.io.tables import read_table
from fexframe.io.templates import load_template

_REPORT_FILE = "report.html"
_MATCH_HEADER = re.compile(rb"id,status,reason,subject,expression,intensity,[a-z_,]+,data\r\n")
_MAX_COPY_SECONDS = 120


def adopt_report(output: OutputDirectory, title: str) -> bool:
    """Adopt `report.html` if it is a complete fexframe page called `title`; return True if so."""
    page = _read_page(output.directory)
    is_report = f"<h1>{title}</h1>\n<nav>" in page and page.rstrip().endswith("</html>")
    if is_report:
        output.adopt_files([_REPORT_FILE])
    return is_report


def adopt_inspection(output: OutputDirectory, tag_names: Set[str]) -> None:
    """Adopt the files of `inspect` that agree with its report, and are no newer.

    The report omits the last columns; any that is not in `tag_names` may be the user's.
    """
    directory = output.directory
    if output.list_recorded_files() or not adopt_report(output, "Scans"):
        return
    with contextlib.suppress(OSError, ValueError, csv.Error):
        with (directory / "inspection.csv").open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        table = _read_page(directory).rpartition("<table>")[2]
        cells = map(html.unescape, re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", table, re.DOTALL))
        table_cells = [cell.removeprefix("'") for row in (header, *rows) for cell in row[:10]]
        if [cell.removeprefix("'") for cell in cells] == table_cells:
            has_only_known_columns = {*header[10:]} <= {"path", "photo", *tag_names}
            tolerance_seconds = _MAX_COPY_SECONDS if has_only_known_columns else 0
            output.adopt_files(
                _exclude_newer_files(directory, ["inspection.csv"], tolerance_seconds)
            )
    output.adopt_files(
        _exclude_newer_files(directory, ["figures/contact_sheet.png"], _MAX_COPY_SECONDS)
    )


def adopt_matches(output: OutputDirectory) -> None:
    """Adopt the files of `match` that are in its exact formats, and no newer than its report."""
    directory = output.directory
    if output.list_recorded_files() or not has_output_signature(directory / TEMPLATE_FILE):
        return
    try:
        rows = read_table(directory / TABLE_FILE, ("id", "status"))
        vertex_count = len(load_template(directory / TEMPLATE_FILE).vertices)
    except FexframeError:
        return
    mesh_header = re.compile(
        rb"ply\nformat binary_little_endian 1.0\n((?:comment TextureFile .*\n)*)"
        rb"element vertex %d\nproperty double x\n" % vertex_count
    )
    mesh_names = []
    for name in (get_mesh_name(row["id"]) for row in rows):
        if header := mesh_header.match(read_head(directory / name)):
            textures = re.findall(r"TextureFile (.*)", header[1].decode(errors="replace"))
            mesh_names += [name, *textures]
    names = [*mesh_names, TEMPLATE_FILE]
    names += [SUPPORT_FILE] * has_output_signature(directory / SUPPORT_FILE)
    names += [TABLE_FILE] * bool(_MATCH_HEADER.match(read_head(directory / TABLE_FILE)))
    is_finished = not any("did not finish" in row.get("reason", "") for row in rows)
    if adopt_report(output, "Dense matching"):
        names.append("figures/matched_textures_average.png")
        if is_finished:
            names = _exclude_newer_files(
                directory, names, _get_tolerance_seconds(directory, mesh_names)
            )
    output.adopt_files(names)


def _get_tolerance_seconds(directory: Path, mesh_names: list[str]) -> float:
    """Return 0 if the timestamps are in the order of writing, which a plain copy does not keep."""
    template_mtime, support_mtime, report_mtime = (
        _get_mtime(directory / name) for name in (TEMPLATE_FILE, SUPPORT_FILE, _REPORT_FILE)
    )
    is_ordered = template_mtime < support_mtime <= report_mtime and all(
        template_mtime <= _get_mtime(directory / name) for name in mesh_names
    )
    return 0 if is_ordered else _MAX_COPY_SECONDS


def _exclude_newer_files(directory: Path, names: list[str], tolerance_seconds: float) -> list[str]:
    limit = _get_mtime(directory / _REPORT_FILE) + tolerance_seconds
    return [name for name in names if _get_mtime(directory / name) <= limit]


def _get_mtime(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _read_page(directory: Path) -> str:
    path = directory / _REPORT_FILE
    return path.read_text("utf-8", "replace") if read_head(path) else ""

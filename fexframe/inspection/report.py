"""Formats an inspection as a report, and as a table that is also a valid manifest."""

from collections.abc import Sequence

from fexframe.inspection.results import InspectionResult
from fexframe.inspection.scan_summary import ScanSummary
from fexframe.io.tables import encode_table
from fexframe.report.contact_sheet import build_contact_sheet
from fexframe.report.page import Report, ReportImage, Section, Table

_TABLE_FILE = "inspection.csv"
FILE_NAMES = (_TABLE_FILE, "report.html", "figures/contact_sheet.png")

_LABEL_COLUMNS = ("id", "subject", "expression", "intensity")
_MESH_COLUMNS = ("vertices", "triangles", "unit", "colour", "supplied_landmarks")
_HEADER = (*_LABEL_COLUMNS, *_MESH_COLUMNS, "problem")


def build_report_files(inspection: InspectionResult) -> dict[str, bytes | str]:
    """Return the contents of `FILE_NAMES` for `inspection`, by relative path."""
    scans = inspection.scans
    sections = [Section("Summary", [Table(["property", "value"], inspection.format_statistics())])]
    if rows := [(scan.record.id, scan.failure.reason) for scan in scans if scan.failure]:
        sections.append(Section("Problems", [Table(["id", "problem"], rows)]))
    if any(scan.thumbnail is not None for scan in scans):
        sections.append(Section("Faces", [_render_contact_sheet(scans)]))
    sections.append(Section("Scans", [Table(_HEADER, list(map(_build_row, scans)))]))
    report = Report("Scans", inspection.notes, sections)
    return {_TABLE_FILE: _encode_manifest(scans), **report.render_files()}


def _build_row(scan: ScanSummary) -> list[object]:
    record = scan.record
    intensity = "" if record.intensity is None else f"{record.intensity:g}"
    return [
        *(record.id, record.subject, record.expression, intensity),
        *(scan.vertex_count, scan.triangle_count, scan.unit, scan.colour, scan.landmark_count),
        scan.failure.reason if scan.failure else "",
    ]


def _encode_manifest(scans: Sequence[ScanSummary]) -> bytes:
    """Include each record's paths and tags, so that the table loads as the same dataset."""
    header = [*_HEADER, "path", "photo", "landmarks"]
    tags = sorted({tag for scan in scans for tag in scan.record.tags} - {*header})
    rows = (
        [
            *_build_row(scan),
            next(iter(scan.record.scan.paths()), None),
            scan.record.photo,
            scan.record.landmark_file,
            *map(scan.record.tags.get, tags),
        ]
        for scan in scans
    )
    return encode_table([*header, *tags], rows)


def _render_contact_sheet(scans: Sequence[ScanSummary]) -> ReportImage:
    tiles = [
        (scan.thumbnail, f"{scan.record.id}\n{scan.record.expression}", bool(scan.failure))
        for scan in sorted(scans, key=lambda scan: not scan.failure)
        if scan.thumbnail is not None
    ]
    caption = (
        f"{len(tiles)} of {len(scans)} scans, in frontal pose with the landmarks that initialise "
        "matching. A scan with a red caption failed, and is shown in its stored pose."
    )
    return ReportImage.from_array(
        build_contact_sheet(tiles), caption, "contact_sheet", shows_participant=True
    )

"""Collects the tables and the report of a whole batch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import attrs

from fexframe.data import Record
from fexframe.errors import FexframeError
from fexframe.io.tables import encode_table
from fexframe.morphometrics.loading import build_label_row
from fexframe.morphometrics.measuring.runner import SubjectOutput
from fexframe.morphometrics.measuring.subject_page import RESEARCH_NOTE, SIDES_NOTE
from fexframe.morphometrics.measuring.validation import REASON_COLUMN, RESERVED_COLUMNS
from fexframe.morphometrics.quantities import Quantity
from fexframe.report.notes import build_data_notes
from fexframe.report.page import ImageGrid, Link, Report, ReportImage, Section, Table

TABLE_NAMES = ("measurements", "changes", "z_scores")

_MAX_PREVIEW_COUNT = 12
_FILE_DESCRIPTIONS = {
    "measurements": "All values: a row for each scan, with the reason for each blank",
    "changes": "Each later visit minus the subject's first",
    "z_scores": "The distance from the reference group's mean, in standard deviations",
}


@attrs.frozen
class MeasureResult:
    """The result of `measure`. Each table is a list of dicts, which `pandas.DataFrame` accepts.

    Attributes:
        measurements: A row for each scan, with None for a blank value.
        changes: A row for each scan that has a baseline scan.
        z_scores: A row for each measured scan, if there is a reference group.
        failures: By id, the reason that a scan has no match, or the error of a plugin.
        previews: One map of each of the first subjects.
    """

    measurements: list[dict[str, Any]] = attrs.Factory(list)
    changes: list[dict[str, Any]] = attrs.Factory(list)
    z_scores: list[dict[str, Any]] = attrs.Factory(list)
    failures: dict[str, str] = attrs.Factory(dict)
    previews: list[ReportImage] = attrs.field(factory=list, repr=False)


class BatchSummary:
    """Collects the rows of `records`. `pages` has the path of each subject's page."""

    def __init__(
        self,
        records: Sequence[Record],
        quantities: Mapping[str, Quantity],
        pages: Mapping[str, str],
    ) -> None:
        self._records, self._pages = records, pages
        self._result = MeasureResult()
        self._subject_rows: list[dict[str, Any]] = []
        self._label_columns: dict[str, None] = {}
        # One string object for each column name keeps the rows small.
        self._value_columns = {name: name for name in ("baseline_id", *quantities)}
        self._reserved_columns = (*RESERVED_COLUMNS, *quantities)

    def add_subject(self, subject: SubjectOutput) -> None:
        result = self._result
        for failure in subject.failures:
            record, reason = failure.record, failure.reason
            labels = build_label_row(record, "failed", reason, None, self._reserved_columns)
            self._add_row("measurements", labels, {REASON_COLUMN: "the scan has no match"})
            result.failures[record.id] = reason
        for match, scan in subject.list_scans():
            reason = "; ".join(filter(None, [match.warning, *scan["errors"]]))
            labels = build_label_row(
                match.record, match.status, reason, match.unit, self._reserved_columns
            )
            for name in scan.keys() & TABLE_NAMES:
                self._add_row(name, labels, scan[name])
            if scan["errors"]:
                result.failures[match.record.id] = "; ".join(scan["errors"])
        if subject.entry:
            name = subject.matches[0].record.subject
            link = Link(name, quote(self._pages[name]))
            self._subject_rows += [{"Subject": link, **row} for row in subject.entry["summary"]]
            if subject.entry["preview"] and len(result.previews) < _MAX_PREVIEW_COUNT:
                content, caption = subject.entry["preview"]
                result.previews.append(
                    ReportImage(content, ".jpg", caption, shows_participant=True)
                )

    def finish(self) -> tuple[MeasureResult, dict[str, bytes | str]]:
        """Return the result, and the tables and the report by file name."""
        result, files = self._result, dict[str, bytes | str]()
        if not self._subject_rows:
            details = "".join(f"; {key}: {text}" for key, text in list(result.failures.items())[:1])
            raise FexframeError(f"none of the {len(self._records)} scans was measured{details}")
        for name in TABLE_NAMES:
            if rows := getattr(result, name):
                used_columns = set().union(*rows)
                value_columns = [
                    c for c in self._value_columns if c in used_columns - {REASON_COLUMN}
                ]
                header = [*self._label_columns, *value_columns, REASON_COLUMN]
                rows.sort(key=lambda row: row["id"])
                for index, row in enumerate(rows):
                    rows[index] = {column: row.get(column) for column in header}
                files[f"{name}.csv"] = encode_table(header, (row.values() for row in rows))
        return result, files | self._build_report().render_files()

    def _add_row(self, table: str, labels: Mapping[str, Any], cells: Mapping[str, Any]) -> None:
        self._label_columns |= dict.fromkeys(labels)
        values = {self._value_columns.setdefault(name, name): cells[name] for name in cells}
        getattr(self._result, table).append({**labels, **values})

    def _build_report(self) -> Report:
        result = self._result
        counts = Counter(row["status"] for row in result.measurements)
        status = ", ".join(f"{counts[name]} {name}" for name in ("ok", "suspect", "failed"))
        header = list(dict.fromkeys(name for row in self._subject_rows for name in row))
        subjects = Table(header, [list(map(row.get, header)) for row in self._subject_rows])
        text = (
            f"Scans: {status}. Each subject has a printable page, with the reason for each blank. "
            "A ratio of movement is the subject's left divided by their right."
        )
        sections = [Section("Subjects", [text, subjects])]
        if result.previews:
            sections.append(Section("Maps", [SIDES_NOTE, ImageGrid(result.previews)]))
        columns = ["id", "status", "reason"]
        if rows := [[row[c] for c in columns] for row in result.measurements if row["reason"]]:
            sections.append(Section("Scans to check", [Table(columns, rows)]))
        file_rows = [
            [Link(f"{name}.csv", f"{name}.csv"), description]
            for name, description in _FILE_DESCRIPTIONS.items()
            if getattr(result, name)
        ]
        sections.append(Section("Tables", [Table(["File", "Content"], file_rows)]))
        notes = [RESEARCH_NOTE, *build_data_notes(self._records)]
        return Report("Facial measurements", notes, sections)

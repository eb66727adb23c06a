"""Aggregates scan summaries into the statistics and notes of a dataset."""

from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from fexframe.data.duplicates import group_cross_subject_duplicates
from fexframe.inspection.scan_summary import ScanSummary

_MAX_LISTED_NAMES = 8


@attrs.frozen
class InspectionResult:
    """The result of `inspect_scans`, with one summary for each scan in `scans`."""

    scans: Sequence[ScanSummary]

    @property
    def problems(self) -> list[str]:
        """The id and the reason of each scan that would fail in matching."""
        return [f"{scan.record.id}: {scan.failure.reason}" for scan in self.scans if scan.failure]

    @property
    def notes(self) -> list[str]:
        """The properties of the dataset that would invalidate or limit a study."""
        digests = {scan.record: scan.digest for scan in self.scans if scan.digest}
        notes = [
            "One scan is listed under several subjects, and would leak across folds: "
            f"{_format_names(record.id for record in duplicates)}."
            for duplicates in group_cross_subject_duplicates(digests)
        ]
        records = [scan.record for scan in self.scans if not scan.failure]
        subjects = {record.subject for record in records}
        if names := subjects - {record.subject for record in records if record.is_neutral}:
            notes.append(f"These subjects have no usable neutral scan: {_format_names(names)}.")
        if len(records) > len(subjects) and all(record.is_neutral for record in records):
            notes.append("Every scan counts as neutral; give a manifest or labels if some are not.")
        return notes

    def format_statistics(self) -> list[tuple[str, str]]:
        """Return the dataset's statistics, as pairs of a name and a formatted value."""
        records = [scan.record for scan in self.scans]
        readable_scans = [scan for scan in self.scans if scan.triangle_count]
        triangle_counts = sorted(scan.triangle_count for scan in readable_scans)
        rows = {
            "scans": str(len(records)),
            **{
                tag: _format_counts(record.tags[tag] for record in records if tag in record.tags)
                for tag in ("database", "data")
            },
            "people": str(len({record.subject for record in records})),
            "expressions": _format_counts(record.expression for record in records),
            "intensities": _format_counts(
                f"{record.intensity:g}" for record in records if record.intensity
            ),
            "triangles": f"{triangle_counts[0]:,} to {triangle_counts[-1]:,}"
            if triangle_counts
            else "",
            "units": _format_counts(scan.unit for scan in readable_scans),
            "colour": _format_counts(scan.colour.split(",")[0] for scan in readable_scans),
            "landmarks": _format_counts(
                f"{scan.landmark_count} supplied" if scan.landmark_count else "automatic"
                for scan in readable_scans
            ),
            "already matched": str(sum(record.in_correspondence for record in records) or ""),
            "problems": str(len(self.problems)),
        }
        return [(key, value) for key, value in rows.items() if value]


def _format_counts(values: Iterable[str]) -> str:
    return ", ".join(f"{value} ({count})" for value, count in sorted(Counter(values).items()))


def _format_names(names: Iterable[str]) -> str:
    sorted_names = sorted(names)
    omitted_count = len(sorted_names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(sorted_names[:_MAX_LISTED_NAMES]) + suffix

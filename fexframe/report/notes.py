"""Builds the caveats at the top of a report."""

from collections.abc import Iterable

from fexframe.data import Record


def build_data_notes(records: Iterable[Record]) -> list[str]:
    """Return a note for each value other than "real" in the `data` tag of `records`."""
    labels = sorted({record.tags.get("data", "real") for record in records} - {"real", ""})
    return [f"These scans are {label}; the results do not describe real faces." for label in labels]

"""Logs the labels of a batch before it runs, so that the user can detect parsing errors."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from fexframe.data.record import Record

_LOGGER = logging.getLogger(__name__)
_MAX_LISTED_LABELS = 20


def log_labels(records: Sequence[Record]) -> None:
    """Log the scan count of each subject and expression in `records`, if it has several."""
    if len(records) > 1:
        _LOGGER.info(
            "%d scans\n  %s\n  %s",
            len(records),
            _format_counts("subject", (record.subject for record in records)),
            _format_counts("expression", (record.expression for record in records)),
        )


def _format_counts(label_type: str, labels: Iterable[str]) -> str:
    counts = sorted(Counter(map(str, labels)).items())
    items = [
        f"{label if label.isprintable() else ascii(label)} ({count})"
        for label, count in counts[:_MAX_LISTED_LABELS]
    ]
    if len(counts) > _MAX_LISTED_LABELS:
        items.append(f"and {len(counts) - _MAX_LISTED_LABELS} more")
    return f"{len(counts)} {label_type}{'s' * (len(counts) > 1)}: {', '.join(items)}"

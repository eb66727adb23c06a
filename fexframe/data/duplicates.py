"""Detects identical scans under different subjects, which leak across a subject-wise split."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from fexframe.data import Record
from fexframe.errors import FexframeError


def group_cross_subject_duplicates(digests: Mapping[Record, str]) -> list[list[Record]]:
    """Return the groups of records that have equal `digests` and more than one subject."""
    groups = defaultdict(list)
    for record, digest in digests.items():
        groups[digest].append(record)
    return [group for group in groups.values() if len({record.subject for record in group}) > 1]


def find_cross_subject_duplicates(digests: Mapping[Record, str]) -> Iterator[tuple[Record, Record]]:
    """Yield each duplicated record in `digests`, with one duplicate under another subject."""
    for group in group_cross_subject_duplicates(digests):
        for record in group:
            yield record, next(other for other in group if other.subject != record.subject)


def reject_cross_subject_duplicates(records: Iterable[Record]) -> None:
    """Raise `FexframeError` if `records` lists one scan under two subjects.

    Unreadable scans are skipped; each is reported when it is loaded.
    """
    digests = {}
    for record in records:
        with contextlib.suppress(FexframeError, OSError):
            digests[record] = record.scan.digest()
    for record, duplicate in find_cross_subject_duplicates(digests):
        raise FexframeError(
            f"{record.id} and {duplicate.id} are the same scan under two subjects, "
            f"'{record.subject}' and '{duplicate.subject}', which would leak training data into "
            "a test set; remove one"
        )

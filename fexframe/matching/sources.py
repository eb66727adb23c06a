"""Selects the source of each scan: the template, or a matched scan of the same subject."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fexframe.data import Record
from fexframe.io.visits import get_visit


def group_by_subject(records: Iterable[Record]) -> list[list[Record]]:
    """Return each subject's `records`: neutrals first, then in order of intensity and id."""
    records_by_subject = defaultdict(list)
    for record in sorted(records, key=_get_sort_key):
        records_by_subject[record.subject].append(record)
    return [records_by_subject[subject] for subject in sorted(records_by_subject)]


def split_by_source(records: Sequence[Record], source: Record | None) -> list[list[Record]]:
    """Split one subject's sorted `records` into groups whose first record is matched to `source`.

    That record is in turn the source of the rest of its group. If `source` is None, which is the
    template, there is one group. Otherwise only another visit with a neutral forms a group.
    """
    if source is None:
        return [list(records)] if records else []
    groups: list[list[Record]] = []
    groups_by_visit: dict[str, list[Record]] = {}
    for record in records:
        if (visit := get_visit(record)) in groups_by_visit:
            groups_by_visit[visit].append(record)
            continue
        groups.append([record])
        if record.is_neutral and visit != get_visit(source):
            groups_by_visit[visit] = groups[-1]
    return groups


def _get_sort_key(record: Record) -> tuple[bool, float, str]:
    return not record.is_neutral, record.intensity or 0, record.id

"""The result of `match` for one scan, and its row of `matches.csv`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import attrs

from fexframe.data import Record
from fexframe.geometry.units import UNIT_TAGS, ScanUnit
from fexframe.io.specimens import select_tag_columns
from fexframe.matching.results import Match, MatchStatus
from fexframe.matching.thresholds import QUALITY_THRESHOLDS

_LABEL_COLUMNS = ("subject", "expression", "intensity")


@attrs.frozen
class MatchOutput:
    """The `status` of the scan `record`, with its `reason`, mesh `path`, `quality` and `unit`.

    `path` and `unit` are None if the status is `failed`.
    """

    record: Record
    status: MatchStatus
    reason: str
    path: Path | None
    quality: Mapping[str, float]
    unit: ScanUnit | None = None

    @classmethod
    def from_match(cls, match: Match, path: Path) -> Self:
        """Return the output of `match`, whose mesh was written to `path`."""
        return cls(match.record, match.status, match.reason, path, match.quality, match.unit)


def build_match_row(result: MatchOutput) -> dict[str, object]:
    """Return the cells of `result` by column name, in column order. The record's tags are last."""
    record, quality = result.record, result.quality
    row: dict[str, object] = {
        "id": record.id,
        "status": result.status,
        "reason": result.reason,
        **{name: getattr(record, name) for name in _LABEL_COLUMNS},
        **{
            name: round(quality[name], 4) if name in quality else None
            for name in QUALITY_THRESHOLDS
        },
        "data": record.tags.get("data"),
        **(result.unit.to_columns() if result.unit else dict.fromkeys(UNIT_TAGS)),
    }
    copied_tags = ["data", *UNIT_TAGS, *(("status", "reason") if record.in_correspondence else ())]
    tags = {name: value for name, value in record.tags.items() if name not in copied_tags}
    return row | select_tag_columns(tags, reserved_columns=row)

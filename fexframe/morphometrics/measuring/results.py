"""The values of one scan, and their rows in the output tables."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Self

import attrs

from fexframe.morphometrics.matched_scans import MatchedScan
from fexframe.morphometrics.measuring.validation import REASON_COLUMN
from fexframe.morphometrics.quantities import Quantity, VertexMap
from fexframe.report.page import ReportImage

_DECIMAL_COUNT = 4


@attrs.frozen
class Cells:
    """One scan's `values` by column name, and the `reasons` for those that are NaN."""

    values: dict[str, float | str] = attrs.Factory(dict)
    reasons: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def from_quantities(cls, quantities: Mapping[str, Quantity]) -> Self:
        return cls(
            {name: quantity.value for name, quantity in quantities.items()},
            {name: quantity.reason for name, quantity in quantities.items() if quantity.is_blank},
        )

    def set_blank(self, name: str, reason: str) -> None:
        self.values[name], self.reasons[name] = math.nan, reason

    def group_blank_names(self) -> dict[str, list[str]]:
        """Return the names of the blank values, by reason."""
        names_by_reason = defaultdict(list)
        for name, reason in self.reasons.items():
            names_by_reason[reason].append(name)
        return names_by_reason

    def to_row(self) -> dict[str, Any]:
        """Return the cells of a table row, with None for a blank."""
        row: dict[str, Any] = {
            name: value if isinstance(value, str) else round(value, _DECIMAL_COUNT) + 0.0
            for name, value in self.values.items()
        }
        groups = self.group_blank_names().items()
        text = "; ".join(f"{reason}: {' '.join(names)}" for reason, names in groups)
        return row | dict.fromkeys(self.reasons) | {REASON_COLUMN: text}


@attrs.define(eq=False)
class ScanResult:
    """The measurements of `match`.

    Attributes:
        quantities: By name. `titles` has the heading of each one's plugin, and "" for the values
            of the whole visit.
        images: The rendering of each of `maps`.
        errors: The exception of each plugin that failed.
        changes: The differences from the scan `baseline_id`, if there is one.
    """

    match: MatchedScan
    quantities: dict[str, Quantity] = attrs.Factory(dict)
    titles: dict[str, str] = attrs.Factory(dict)
    maps: list[VertexMap] = attrs.Factory(list)
    images: list[ReportImage] = attrs.Factory(list)
    errors: list[str] = attrs.Factory(list)
    baseline_id: str | None = None
    changes: Cells | None = None
    z_scores: Cells | None = None

    def list_numeric_quantities(self) -> list[Quantity]:
        return [quantity for quantity in self.quantities.values() if quantity.unit != "text"]

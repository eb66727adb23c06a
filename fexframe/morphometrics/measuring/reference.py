"""The means and standard deviations of a reference group, for z-scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import NEUTRAL, Array
from fexframe.errors import ConfigError, format_suggestion
from fexframe.io.names import normalise_name
from fexframe.io.tables import normalise_column_name, read_table
from fexframe.morphometrics.measuring.results import Cells
from fexframe.morphometrics.measuring.settings import MeasureSettings
from fexframe.morphometrics.quantities import Quantity

type Row = Mapping[str, Any]

_MIN_DEVIATION = 1e-6


@attrs.frozen(eq=False)
class Norms:
    """The (3, columns) subject count, mean and standard deviation of each of `names`."""

    names: Sequence[str]
    statistics: Array
    min_size: int

    def compute_z_scores(self, quantities: Iterable[Quantity]) -> Cells:
        cells, columns = Cells(), dict(zip(self.names, self.statistics.T.tolist(), strict=True))
        for quantity in quantities:
            subject_count, mean, deviation = columns.get(quantity.name, (0, 0, 0))
            if quantity.is_blank:
                cells.set_blank(quantity.name, quantity.reason)
            elif subject_count < self.min_size:
                reason = (
                    f"the reference group has {subject_count:.0f} subjects, "
                    f"fewer than {self.min_size}"
                )
                cells.set_blank(quantity.name, reason)
            elif deviation < _MIN_DEVIATION:
                cells.set_blank(quantity.name, "it is constant in the reference group")
            else:
                cells.values[quantity.name] = (float(quantity.value) - mean) / deviation
        return cells


class ReferenceGroup:
    """One mean of each of `names` for each subject and stratum of `rows`.

    A stratum is an expression, an intensity and the columns `reference_by` of `settings`.
    """

    def __init__(self, rows: Iterable[Row], names: Sequence[str], settings: MeasureSettings):
        self._names, self._settings = names, settings
        samples: dict[tuple[str, ...], dict[str, list[Array]]] = defaultdict(dict)
        columns: set[str] = set()
        for index, row in enumerate(map(_normalise_columns, rows)):
            columns.update(row)
            is_selected = all(
                _normalise_cell(row.get(normalise_column_name(name))) == _normalise_cell(value)
                for name, value in settings.reference_filter.items()
            )
            if is_selected and row.get("status") not in ("suspect", "failed"):
                subject = _normalise_cell(row.get("subject") or row.get("id")) or f"\n{index}"
                values = np.array([row.get(name) for name in names], float)
                samples[self._get_stratum(row)].setdefault(subject, []).append(values)
        for name in (*settings.reference_filter, *settings.reference_by):
            if normalise_column_name(name) not in columns:
                hint = format_suggestion(name, columns - {*names})
                raise ConfigError(f"the reference group has no column '{name}'; {hint}")
        if not samples:
            raise ConfigError(
                "the reference group is empty: no scan with status ok matches reference_filter "
                f"{dict(settings.reference_filter)}"
            )
        self._subjects = {stratum: np.array(list(group)) for stratum, group in samples.items()}
        self._values = {
            stratum: np.array([_compute_statistics(np.array(scans))[1] for scans in group.values()])
            for stratum, group in samples.items()
        }

    def compute_norms(self, row: Row) -> Norms:
        """Return the norms for the scan whose labels are `row`, without its own subject."""
        row = _normalise_columns(row)
        values = np.empty((0, len(self._names)))
        if (stratum := self._get_stratum(row)) in self._values:
            is_other = self._subjects[stratum] != _normalise_cell(row["subject"])
            values = self._values[stratum][is_other]
        return Norms(self._names, _compute_statistics(values), self._settings.min_reference_size)

    def _get_stratum(self, row: Row) -> tuple[str, ...]:
        expression = _normalise_cell(row.get("expression")) or NEUTRAL
        intensity = "" if expression == NEUTRAL else _normalise_cell(row.get("intensity"))
        cells = (row.get(normalise_column_name(name)) for name in self._settings.reference_by)
        return expression, intensity, *map(_normalise_cell, cells)


def read_reference_table(path: Path, names: Sequence[str]) -> list[Row] | None:
    """Return the rows of the table `path`, or None if none of `names` is a column of it."""
    rows = read_table(path, ())
    if not rows or not (columns := [name for name in names if name in rows[0]]):
        return None
    return [{**row, **{name: row.parse_number(name) for name in columns}} for row in rows]


def _compute_statistics(values: Array) -> Array:
    """Return the count, mean and sample standard deviation of each column, ignoring NaN."""
    counts = np.isfinite(values).sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.nansum(values, 0) / counts
        return np.array(
            [counts, means, np.sqrt(np.nansum((values - means) ** 2, 0) / (counts - 1))]
        )


def _normalise_columns(row: Row) -> Row:
    return {normalise_column_name(name): value for name, value in row.items()}


def _normalise_cell(value: object) -> str:
    return "" if value is None else normalise_name(str(value)).strip().removesuffix(".0")

"""The table of per-scan results that a study passes to its metrics."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Self

import attrs
import numpy as np

from fexframe.data.mesh import Array
from fexframe.data.record import Record
from fexframe.errors import ConfigError, PluginError, format_suggestion


class MissingTrialColumnError(ConfigError):
    """A metric reads a column that the study does not produce."""


@attrs.frozen(eq=False, slots=False)
class Trials:
    """One variant's results, with one row for each test of a scan.

    `trials["error"]` is a read-only column, and `len(trials)` the row count.

    Attributes:
        subjects: The name of each subject.
        subject_indices: (rows,) each row's index in `subjects`.
    """

    subjects: tuple[str, ...]
    subject_indices: Array
    _columns: Mapping[str, Array]
    _row_indices: Array | None = None  # selections copy only the columns that are read

    @classmethod
    def from_columns(cls, subjects: Iterable[str], columns: Mapping[str, Array]) -> Self:
        """Return trials with each row's subject in `subjects`; `columns` must include "id"."""
        names, indices = np.unique(np.array(list(subjects), str), return_inverse=True)
        return cls(tuple(names.tolist()), indices, columns)

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[Record, Mapping[str, float]]]) -> Self:
        """Return trials of `rows`, each a record and its values by column; NaN where absent."""
        rows = list(rows)
        for record, values in rows:
            _validate_row(record, values)
        columns = {
            name: np.array([values.get(name, np.nan) for _, values in rows], float)
            for name in dict.fromkeys(name for _, values in rows for name in values)
        }
        columns["id"] = np.array([record.id for record, _ in rows], str)
        columns["expression"] = np.array([record.expression for record, _ in rows], str)
        return cls.from_columns((record.subject for record, _ in rows), columns)

    def __len__(self) -> int:
        return len(self.subject_indices)

    def __getitem__(self, name: str) -> Array:
        try:
            column = self._columns[name]
        except KeyError:
            hint = format_suggestion(name, self._columns)
            raise MissingTrialColumnError(
                f"the study's trials have no column '{name}'; {hint}"
            ) from None
        column = column.view() if self._row_indices is None else column[self._row_indices]
        column.flags.writeable = False
        return column

    @property
    def numeric_columns(self) -> list[str]:
        """The names of the columns that have one number in each row."""
        columns = self._columns.items()
        return [
            name for name, column in columns if column.ndim == 1 and column.dtype.kind in "biuf"
        ]

    def select_rows(self, selection: Array) -> Self:
        """Return the rows that `selection`, a (rows,) mask or an index array, selects."""
        row_indices = np.arange(len(self)) if self._row_indices is None else self._row_indices
        subject_indices = self.subject_indices[selection]
        return type(self)(self.subjects, subject_indices, self._columns, row_indices[selection])

    def resample_subjects(self, counts: Array) -> Self:
        """Return each subject's rows (subjects,) `counts` times, each copy as a new subject."""
        drawn_indices = np.repeat(np.arange(len(counts)), counts.astype(int))
        groups = [self._rows_by_subject[index] for index in drawn_indices]
        return attrs.evolve(
            self.select_rows(np.concatenate(groups)),
            subjects=tuple(self.subjects[index] for index in drawn_indices),
            subject_indices=np.repeat(np.arange(len(groups)), list(map(len, groups))),
        )

    def pair_rows(self, other: Self) -> tuple[Self, Self]:
        """Return the rows of these trials and of `other` that share an id, in the same order.

        The rows of a repeated id are paired in order of occurrence.
        """
        if self.subjects == other.subjects and np.array_equal(self["id"], other["id"]):
            return self, other
        row_keys = _make_row_keys(self["id"]), _make_row_keys(other["id"])
        _, self_rows, other_rows = np.intersect1d(*row_keys, return_indices=True)
        used_indices, indices = np.unique(self.subject_indices[self_rows], return_inverse=True)
        subjects = tuple(self.subjects[index] for index in used_indices)
        first, second = (
            attrs.evolve(trials.select_rows(rows), subjects=subjects, subject_indices=indices)
            for trials, rows in ((self, self_rows), (other, other_rows))
        )
        return first, second

    def sum_by_subject(self, values: Array) -> Array:
        """Return the (subjects,) sums of (rows,) `values`."""
        return np.bincount(self.subject_indices, values, len(self.subjects))

    def average_by_subject(self, column: str) -> Array:
        """Return the mean of `column` for each subject who has a value in it that is not NaN."""
        values = self[column].astype(float)
        row_counts = self.sum_by_subject(~np.isnan(values))
        sums = self.sum_by_subject(np.where(np.isnan(values), 0, values))
        return np.asarray(sums[row_counts > 0] / row_counts[row_counts > 0])

    @cached_property
    def _rows_by_subject(self) -> list[Array]:
        return [np.flatnonzero(self.subject_indices == n) for n in range(len(self.subjects))]


def _validate_row(record: object, values: object) -> None:
    if not isinstance(record, Record) or not isinstance(values, Mapping):
        types = f"({type(record).__name__}, {type(values).__name__})"
        raise PluginError(f"each row of Trials.from_rows must be (Record, dict), not {types}")
    for name, value in values.items():
        if not isinstance(value, Real | np.bool_):
            raise PluginError(
                f"the column '{name}' of Trials.from_rows must be a number, not "
                f"{type(value).__name__}; Trials.from_columns accepts other types"
            )


def _make_row_keys(ids: Array) -> Array:
    """Return (rows,) unique keys: each of `ids`, with its occurrence number."""
    counts, keys = Counter[str](), []
    for scan_id in ids.tolist():
        counts[scan_id] += 1
        keys.append(f"{scan_id}\t{counts[scan_id]}")
    return np.array(keys, str)

"""Weighted means of a column, with a vectorised bootstrap and an exact paired test."""

import math

import attrs
import numpy as np

from fexframe.data import Array, Trials
from fexframe.stats import Estimate, bootstrap_ratio, run_sign_flip_test


@attrs.frozen
class ColumnMean:
    """The base class of metrics that average `column` over the rows where it is not NaN."""

    column = ""
    weight_column = ""

    def compute(self, trials: Trials) -> float:
        sums, weights = self._sum_by_subject(trials, *self._read_rows(trials))
        return float(sums.sum() / weights.sum()) if weights.size else math.nan

    def estimate(self, trials: Trials) -> Estimate:
        return bootstrap_ratio(*self._sum_by_subject(trials, *self._read_rows(trials)))

    def compare(self, first: Trials, second: Trials) -> tuple[Estimate, float] | None:
        first_values, first_weights = self._read_rows(first)
        second_values, second_weights = self._read_rows(second)
        weights = first_weights * (first_weights == second_weights)
        sums, weights = self._sum_by_subject(first, first_values - second_values, weights)
        return (bootstrap_ratio(sums, weights), run_sign_flip_test(sums)) if sums.size else None

    def _read_rows(self, trials: Trials) -> tuple[Array, Array]:
        values = trials[self.column].astype(float)
        weights = trials[self.weight_column] if self.weight_column else 1.0
        is_missing = np.isnan(values)
        return np.where(is_missing, 0, values), np.where(is_missing, 0, weights)

    @staticmethod
    def _sum_by_subject(trials: Trials, values: Array, weights: Array) -> tuple[Array, Array]:
        total_weights = trials.sum_by_subject(weights)
        has_rows = total_weights > 0
        return trials.sum_by_subject(values * weights)[has_rows], total_weights[has_rows]


@attrs.frozen
class Mean(ColumnMean):
    """The mean of a column over the trials that have a value in it.

    Attributes:
        column: A numeric column of the study's trials.
        name: The metric's name in tables; by default that of the column.
    """

    column: str = "error"
    name: str = attrs.Factory(lambda self: self.column, takes_self=True)

    definition = ""


class FailedFraction(ColumnMean):
    """The fraction of scans that gave no result."""

    column = "failed"

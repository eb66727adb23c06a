"""Metrics of a probe-by-subject score matrix. A resampled subject counts as probe and identity."""

import functools
import math
import weakref

import attrs
import numpy as np

from fexframe.data import Array, Trials
from fexframe.stats import (
    METRICS,
    Estimate,
    ScoreMatrix,
    bootstrap_difference,
    bootstrap_statistic,
    run_sign_flip_test,
)

# One threshold sweep gives all four metrics, and the matrix memoises it.
_matrices: weakref.WeakKeyDictionary[Trials, ScoreMatrix] = weakref.WeakKeyDictionary()


def _get_matrix(trials: Trials) -> ScoreMatrix:
    if trials not in _matrices:
        false_accept_rate = float(trials["far"][0])
        _matrices[trials] = ScoreMatrix(trials["scores"], trials["expected"], false_accept_rate)
    return _matrices[trials]


@attrs.frozen
class _ScoreMatrixMetric:
    name = ""
    is_fraction = True

    def compute(self, trials: Trials) -> float:
        return self._compute_weighted(trials, np.ones(trials["scores"].shape[1]))

    def estimate(self, trials: Trials) -> Estimate:
        statistic = functools.partial(self._compute_weighted, trials)
        return bootstrap_statistic(statistic, trials["scores"].shape[1])

    def compare(self, first: Trials, second: Trials) -> tuple[Estimate, float]:
        """Use a bootstrap test: scores of different scales cannot be swapped between variants."""
        return bootstrap_difference(
            functools.partial(self._compute_weighted, first),
            functools.partial(self._compute_weighted, second),
            first["scores"].shape[1],
        )

    def _compute_weighted(self, trials: Trials, counts: Array) -> float:
        return float(_get_matrix(trials).compute_metrics(counts)[METRICS.index(self.name)])


class VerificationRate(_ScoreMatrixMetric):
    """The fraction of genuine claims that are accepted at the study's false-accept rate."""

    name = "verification_rate"

    def compare(self, first: Trials, second: Trials) -> tuple[Estimate, float]:
        if first["far"][0] != second["far"][0]:  # rates at different thresholds are incomparable
            return Estimate(math.nan, None, None), math.nan
        return super().compare(first, second)


class EqualErrorRate(_ScoreMatrixMetric):
    """The error rate at the threshold where false accepts and false rejects are equally likely."""

    name = "eer"


class RankOneRate(_ScoreMatrixMetric):
    """The fraction of probes whose own subject has the highest score, with no tie."""

    name = "rank_1"

    def compare(self, first: Trials, second: Trials) -> tuple[Estimate, float]:
        differences = first.sum_by_subject(first["correct"].astype(float) - second["correct"])
        return super().compare(first, second)[0], run_sign_flip_test(differences)


class DPrime(_ScoreMatrixMetric):
    """The distance between the genuine and impostor mean scores, in pooled standard deviations."""

    name = "d_prime"
    is_fraction = False

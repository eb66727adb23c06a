"""Confidence intervals and paired tests by a cluster bootstrap over subjects.

A subject's scans, and repeated folds, are not independent, so whole subjects are resampled.
"""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from fexframe.data import Array

_RATIO_RESAMPLE_COUNT = 4000
_STATISTIC_RESAMPLE_COUNT = 1000
_SIGN_FLIP_COUNT = 20_000
_SEED = 0
_INTERVAL_PERCENTILES = (2.5, 97.5)
_SIGNIFICANCE_LEVEL = 0.05
_TOLERANCE = 1e-9


@attrs.frozen
class Estimate:
    """A `value` and its 95% interval from `low` to `high`, which are None for one subject."""

    value: float
    low: float | None
    high: float | None


@attrs.frozen
class Comparison:
    """The `difference` in `metric`, variant `first` minus `second`, with a two-sided `p`-value."""

    first: str
    second: str
    metric: str
    difference: Estimate
    p: float

    @property
    def is_significant(self) -> bool:
        """Whether `p` is below 0.05."""
        return self.p < _SIGNIFICANCE_LEVEL


def bootstrap_statistic(statistic: Callable[[Array], float], subject_count: int) -> Estimate:
    """Return the percentile bootstrap estimate of `statistic`.

    Args:
        statistic: A function of a (subjects,) array of the times that each subject is drawn.
        subject_count: The number of subjects.
    """
    if np.isnan(value := statistic(np.ones(subject_count, int))):
        return Estimate(np.nan, None, None)
    return _build_estimate(value, _compute_replicates(statistic, subject_count), subject_count)


def bootstrap_difference(
    first: Callable[[Array], float], second: Callable[[Array], float], subject_count: int
) -> tuple[Estimate, float]:
    """Return `first` minus `second` over `subject_count` subjects, and the two-sided p-value.

    Both are statistics as in `bootstrap_statistic`, and need not be sums over subjects. The test
    is Student's t on the bootstrap standard error. The p-value is at least that of a sign test in
    which all subjects agree, and NaN if the difference is NaN.
    """
    from scipy.special import stdtr

    def compute_difference(counts: Array) -> float:
        return first(counts) - second(counts)

    if np.isnan(value := compute_difference(np.ones(subject_count, int))):
        return Estimate(np.nan, None, None), np.nan
    replicates = _compute_replicates(compute_difference, subject_count)
    estimate = _build_estimate(value, replicates, subject_count)
    if subject_count < 2 or abs(value) < _TOLERANCE:
        return estimate, 1.0
    degrees_of_freedom = subject_count - 1
    deviation = np.nanstd(replicates)
    standard_error = max(float(deviation * np.sqrt(subject_count / degrees_of_freedom)), _TOLERANCE)
    p_value = float(2 * stdtr(degrees_of_freedom, -abs(value) / standard_error))
    return estimate, max(p_value, 0.5**degrees_of_freedom)


def run_sign_flip_test(differences: Array) -> float:
    """Return the two-sided p-value that (subjects,) paired `differences` have a mean of zero."""
    sums = _draw_signs(len(differences)) @ differences
    extreme_count = np.sum(np.abs(sums) >= abs(differences.sum()) - _TOLERANCE)
    return float((extreme_count + 1) / (len(sums) + 1))


def bootstrap_ratio(numerators: Array, denominators: Array) -> Estimate:
    """Return the estimate of the sum of `numerators` over that of `denominators`.

    Both are (subjects,) arrays. Subjects whose denominator is 0 are omitted.
    """
    numerators, denominators = numerators[denominators > 0], denominators[denominators > 0]
    counts = _draw_counts(len(denominators), _RATIO_RESAMPLE_COUNT)
    replicates = counts @ numerators / (counts @ denominators)
    return _build_estimate(numerators.sum() / denominators.sum(), replicates, len(denominators))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's step-down correction. A NaN is not counted, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected_p_values = np.full(len(p_values), np.nan)
    scaled_p_values = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    corrected_p_values[order] = np.minimum(np.maximum.accumulate(scaled_p_values), 1)
    return [float(p) for p in corrected_p_values]


@functools.lru_cache(maxsize=1)
def _draw_signs(subject_count: int) -> Array:
    return np.random.default_rng(_SEED).choice([-1.0, 1.0], (_SIGN_FLIP_COUNT, subject_count))


def _draw_counts(subject_count: int, resample_count: int) -> Array:
    """Return (resamples, subjects) counts of the times that each subject is drawn."""
    probabilities = np.full(subject_count, 1 / subject_count)
    return np.random.default_rng(_SEED).multinomial(subject_count, probabilities, resample_count)


def _compute_replicates(statistic: Callable[[Array], float], subject_count: int) -> Array:
    return np.array(list(map(statistic, _draw_counts(subject_count, _STATISTIC_RESAMPLE_COUNT))))


def _build_estimate(value: float, replicates: Array, subject_count: int) -> Estimate:
    if subject_count < 2:
        return Estimate(float(value), None, None)
    low, high = np.nanpercentile(replicates, _INTERVAL_PERCENTILES)
    return Estimate(float(value), float(low), float(high))

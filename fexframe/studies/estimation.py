"""The interval and the paired test of any metric, by a bootstrap over subjects."""

import functools
import math

from fexframe.components.validation import compute_validated_metric
from fexframe.data import Array
from fexframe.data.trials import Trials
from fexframe.kinds import Metric, SelfEstimating
from fexframe.stats.resampling import Estimate, bootstrap_difference, bootstrap_statistic


def estimate_metric(metric: Metric, trials: Trials, *, with_interval: bool = True) -> Estimate:
    """Return the value of `metric` on `trials`, and if `with_interval` its 95% interval."""
    value = compute_validated_metric(metric, trials)
    if not with_interval or math.isnan(value):
        return Estimate(value, None, None)
    if isinstance(metric, SelfEstimating):
        return metric.estimate(trials)
    statistic = functools.partial(_compute_resampled, metric, trials)
    return bootstrap_statistic(statistic, len(trials.subjects))


def compare_metric(metric: Metric, first: Trials, second: Trials) -> tuple[Estimate, float] | None:
    """Return `metric` on `first` minus `second`, whose rows are paired, and the p-value.

    Returns None if there are no rows.
    """
    if not first:
        return None
    if isinstance(metric, SelfEstimating):
        return metric.compare(first, second)
    return bootstrap_difference(
        functools.partial(_compute_resampled, metric, first),
        functools.partial(_compute_resampled, metric, second),
        len(first.subjects),
    )


def _compute_resampled(metric: Metric, trials: Trials, counts: Array) -> float:
    resampled = trials.resample_subjects(counts)
    return compute_validated_metric(metric, resampled) if resampled else math.nan

"""Metrics of predicted class labels. A scan that failed counts as misclassified."""

import attrs
import numpy as np

from fexframe.data import Array, Trials
from fexframe.stats import Estimate
from fexframe_plugins.metrics.mean import ColumnMean


class Accuracy(ColumnMean):
    """The fraction of trials whose predicted label is the true one."""

    column = "correct"
    is_fraction = True

    def estimate(self, trials: Trials) -> Estimate:
        estimate = super().estimate(trials)
        if 0 < estimate.value < 1:
            return estimate
        # The bootstrap interval has zero width here, so use the Clopper-Pearson bound.
        bound = 0.025 ** (1 / len(np.unique(trials["id"])))
        return Estimate(1.0, bound, 1.0) if estimate.value else Estimate(0.0, 0.0, 1 - bound)


class FailureRate(ColumnMean):
    """The fraction of trials with no prediction."""

    column = "failed"
    is_fraction = True


@attrs.frozen
class BalancedAccuracy:
    """The mean recall of the classes."""

    is_fraction = True

    def compute(self, trials: Trials) -> float:
        return float(_compute_group_accuracies(trials, "expected").mean())


@attrs.frozen
class FoldMean:
    """The mean of the accuracies of all folds."""

    is_fraction = True

    def compute(self, trials: Trials) -> float:
        return float(_compute_group_accuracies(trials, "fold").mean())


@attrs.frozen
class FoldDeviation:
    """The standard deviation of the accuracies of all folds."""

    is_fraction = True

    def compute(self, trials: Trials) -> float:
        accuracies = _compute_group_accuracies(trials, "fold")
        return float(accuracies.std(ddof=1)) if len(accuracies) > 1 else np.nan


def _compute_group_accuracies(trials: Trials, group_column: str) -> Array:
    _, group_indices = np.unique(trials[group_column], return_inverse=True)
    return np.asarray(np.bincount(group_indices, trials["correct"]) / np.bincount(group_indices))

"""The repeatability of a measurement: ICC, technical error and Bland-Altman limits."""

from collections.abc import Sequence

import attrs
import numpy as np
import scipy

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.stats.permutation import MIN_SUBJECT_COUNT
from fexframe.stats.resampling import Estimate

_AGREEMENT_Z = 1.96


@attrs.frozen
class Repeatability:
    """Agreement between the repeats of each subject.

    Attributes:
        subject_count: The number of subjects with at least two values.
        icc: The one-way ICC(1,1) of Shrout and Fleiss (1979). For a scalar it has a 95% interval.
        technical_error: The within-subject standard deviation; for pairs, sqrt(sum d^2 / 2n).
        bias: The mean of the second repeat minus the first; NaN unless the values are scalars.
        agreement_limits: `bias` minus and plus 1.96 standard deviations of that difference.
    """

    subject_count: int
    icc: Estimate
    technical_error: float
    bias: float = np.nan
    agreement_limits: tuple[float, float] = (np.nan, np.nan)


def compute_repeatability(repeats: Sequence[Array]) -> Repeatability:
    """Return the repeatability of `repeats`, which holds a (scans, ...) array for each subject.

    Squares are summed over any further axes. A scan with a NaN is omitted.

    Raises:
        FexframeError: Fewer than 3 subjects have two values, or all values are equal.
    """
    groups = [group[np.isfinite(group).reshape(len(group), -1).all(1)] for group in repeats]
    groups = [group for group in groups if len(group) > 1]
    if len(groups) < MIN_SUBJECT_COUNT:
        raise FexframeError(
            f"it needs at least {MIN_SUBJECT_COUNT} subjects with two values, and has {len(groups)}"
        )
    counts, means = np.array(list(map(len, groups))), np.array([g.mean(0) for g in groups])
    between_df, within_df = len(groups) - 1, counts.sum() - len(groups)
    deviations = (means - np.average(means, 0, counts)).reshape(len(groups), -1)
    between_mean_square = counts @ np.sum(deviations**2, axis=1) / between_df
    within_mean_square = sum(group.var(0).sum() * len(group) for group in groups) / within_df
    if between_mean_square + within_mean_square <= 1e-20 * np.vdot(means, means):
        raise FexframeError("all values are equal")
    group_size = (counts.sum() - counts @ counts / counts.sum()) / between_df

    def compute_icc(f_quantile: float = 1.0) -> float:
        scaled_mean_square = between_mean_square / f_quantile
        return float(
            (scaled_mean_square - within_mean_square)
            / (scaled_mean_square + (group_size - 1) * within_mean_square)
        )

    technical_error = float(np.sqrt(within_mean_square))
    if means.ndim > 1:
        return Repeatability(len(groups), Estimate(compute_icc(), None, None), technical_error)
    low, high = map(compute_icc, scipy.special.fdtri(between_df, within_df, [0.975, 0.025]))
    differences = np.array([group[1] - group[0] for group in groups])
    bias, margin = float(differences.mean()), _AGREEMENT_Z * float(differences.std(ddof=1))
    icc = Estimate(compute_icc(), low, high)
    return Repeatability(len(groups), icc, technical_error, bias, (bias - margin, bias + margin))

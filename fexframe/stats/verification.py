"""Verification and identification metrics of a score matrix.

A claim is accepted if its score is at least the threshold, so tied scores get the same decision.
"""

import math
from functools import cached_property

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry.jit import compile_kernel

METRICS = ("verification_rate", "eer", "rank_1", "d_prime")


def count_required_pairs(far: float) -> int:
    """Return the impostor pair count needed to measure the rate `far`, by the rule of three."""
    return math.ceil(3 / far - 1e-9)


def count_allowed_false_accepts(far: float, pair_count: int) -> int:
    """Return the number of `pair_count` impostor pairs that the false-accept rate `far` allows."""
    return int(far * pair_count + 1e-9)


@attrs.frozen(eq=False, slots=False)
class ScoreMatrix:
    """The score of every probe against every subject.

    A score is NaN if the probe or the subject failed. Such a genuine claim is rejected at every
    threshold and has no rank, so a failure cannot improve a rate; d-prime omits it.

    Attributes:
        scores: (probes, subjects) similarities.
        true_indices: (probes,) the column of each probe's subject.
        far: The false-accept rate at which the verification rate is measured.
    """

    scores: Array
    true_indices: Array
    far: float = 0.001
    _metrics_by_counts: dict[bytes, Array] = attrs.field(init=False, factory=dict)

    @cached_property
    def genuine_scores(self) -> Array:
        """(probes,) each probe's score against its own subject."""
        return np.asarray(self.scores[np.arange(len(self.true_indices)), self.true_indices])

    @cached_property
    def impostor_scores(self) -> Array:
        """(pairs,) the scores against other subjects, without NaN."""
        impostor_mask = self.true_indices[:, None] != np.arange(self.scores.shape[1])
        return np.asarray(self.scores[impostor_mask & ~np.isnan(self.scores)])

    @cached_property
    def ranks(self) -> Array:
        """(probes,) the rank of the true subject, last among ties; infinite without a score."""
        ranks = (self.scores >= self.genuine_scores[:, None]).sum(1)
        return np.where(np.isnan(self.genuine_scores), np.inf, ranks)

    def compute_cmc(self) -> Array:
        """Return the (subjects,) cumulative match characteristic, from rank 1."""
        ranks = np.arange(1, self.scores.shape[1] + 1)
        return np.asarray(np.searchsorted(np.sort(self.ranks), ranks, "right") / len(self.ranks))

    def compute_roc(self, false_accept_rates: Array) -> Array:
        """Return the highest verification rate at each of (n,) `false_accept_rates` or below."""
        sorted_scores = np.append(np.sort(self.impostor_scores)[::-1], -np.inf)
        pair_count = len(self.impostor_scores)
        indices = [count_allowed_false_accepts(rate, pair_count) for rate in false_accept_rates]
        return np.asarray((self.genuine_scores > sorted_scores[indices][:, None]).mean(1))

    def compute_metrics(self, counts: Array | None = None) -> Array:
        """Return the (4,) `METRICS`, memoised.

        (subjects,) `counts`, by default 1, weights each subject as probe and as claimed identity.
        """
        counts = np.ones(self.scores.shape[1]) if counts is None else counts.astype(float)
        if (key := counts.tobytes()) not in self._metrics_by_counts:
            self._metrics_by_counts[key] = self._compute_weighted_metrics(counts)
        return self._metrics_by_counts[key]

    def _compute_weighted_metrics(self, counts: Array) -> Array:
        probe_counts, correct_counts, genuine_moments, impostor_moments = self._subject_sums
        if not (claim_count := float(probe_counts @ counts)):
            return np.full(len(METRICS), np.nan)
        genuine, impostor = genuine_moments @ counts, impostor_moments @ counts @ counts
        rates = _sweep_threshold(*self._sorted_claims, counts, claim_count, impostor[0], self.far)
        with np.errstate(all="ignore"):
            means = genuine[1] / genuine[0], impostor[1] / impostor[0]
            mean_squares = genuine[2] / genuine[0] + impostor[2] / impostor[0]
            deviation = np.sqrt((mean_squares - means[0] ** 2 - means[1] ** 2) / 2)
            is_defined = deviation > 1e-7 * np.sqrt(mean_squares)
            d_prime = (means[0] - means[1]) / deviation if is_defined else np.nan
        return np.array([*rates, correct_counts @ counts / claim_count, d_prime])

    @cached_property
    def _subject_sums(self) -> tuple[Array, Array, Array, Array]:
        """By subject: probe counts, rank-1 counts, and genuine and impostor moments 0 to 2."""
        subject_count, valid_mask = self.scores.shape[1], ~np.isnan(self.scores)
        mean = self.scores[valid_mask].mean() if valid_mask.any() else 0
        centred = np.where(valid_mask, self.scores - mean, 0)
        indicator = (self.true_indices == np.arange(subject_count)[:, None]).astype(float)
        moments = np.array([indicator @ valid_mask, indicator @ centred, indicator @ centred**2])
        genuine_moments = np.diagonal(moments, axis1=1, axis2=2).copy()
        impostor_moments = moments * (1 - np.eye(subject_count))
        return indicator.sum(1), indicator @ (self.ranks == 1), genuine_moments, impostor_moments

    @cached_property
    def _sorted_claims(self) -> tuple[Array, Array, Array]:
        """The score, true subject index and claimed subject index of each claim, descending."""
        rows, columns = np.nonzero(~np.isnan(self.scores))
        scores = self.scores[rows, columns].astype(np.float64)
        order = np.argsort(-scores)
        return scores[order], self.true_indices[rows[order]].astype(np.int64), columns[order]


@compile_kernel
def _sweep_threshold(
    scores: Array,
    true_indices: Array,
    claimed_indices: Array,
    counts: Array,
    genuine_count: float,
    impostor_count: float,
    target_far: float,
) -> tuple[float, float]:
    """Return the verification rate at `target_far`, and the interpolated equal error rate."""
    if impostor_count == 0:
        return np.nan, np.nan
    true_accepts = false_accepts = verification_rate = previous_far = 0.0
    previous_frr, eer = 1.0, -1.0
    for index in range(len(scores)):
        if true_indices[index] == claimed_indices[index]:
            true_accepts += counts[true_indices[index]]
        else:
            false_accepts += counts[true_indices[index]] * counts[claimed_indices[index]]
        if index + 1 < len(scores) and scores[index + 1] == scores[index]:
            continue
        far, frr = false_accepts / impostor_count, 1 - true_accepts / genuine_count
        is_within_target = false_accepts <= target_far * impostor_count + 1e-9
        if is_within_target:
            verification_rate = true_accepts / genuine_count
        if eer < 0 and far >= frr:
            fraction = (previous_frr - previous_far) / (previous_frr - previous_far + far - frr)
            eer = previous_far + fraction * (far - previous_far)
        if eer >= 0 and not is_within_target:
            break
        previous_far, previous_frr = far, frr
    return verification_rate, eer

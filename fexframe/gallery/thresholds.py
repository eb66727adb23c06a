"""Computes decision thresholds from the cohort statistics of score matrices.

A probe's scores against the other templates of one enrolment source are its cohort. They are
impostor scores under the probe's own camera, pose and lighting, unlike any stored calibration.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import attrs
import numpy as np
from scipy.special import stdtrit

from fexframe.data import Array

PHOTOGRAPHS, RENDERINGS = "photographs", "renderings"
"""The sources of enrolled images. Each has its own impostor distribution."""

MIN_PAIRS_WITHOUT_REFERENCE = 300
MIN_PAIRS_WITHOUT_COHORT = 20

# The parametric bound holds on average over galleries. The margin is for a particular one.
_RATE_MARGIN = 0.5
# Impostor scores have a heavier upper tail than a normal distribution, however large the sample.
_MAX_DEGREES_OF_FREEDOM = 20
# A cohort of under four templates takes its variance mainly from the reference.
_MIN_DEGREES_OF_FREEDOM = 6
# The weights, in degrees of freedom, of variances that come from other probes.
_MAX_POOLED_WEIGHT, _REFERENCE_WEIGHT = 8, 3


@attrs.frozen(eq=False)
class CohortModel:
    """The impostor distribution of the templates of one enrolment source.

    Attributes:
        min_mean: The lower bound of a probe's estimated impostor mean.
        variance: The variance of one probe's impostor scores, pooled over other probes.
        weight: The degrees of freedom of `variance`.
        impostor_scores: (probes, templates) matrices, with NaN for genuine pairs.
    """

    min_mean: float
    variance: float
    weight: float
    impostor_scores: Sequence[Array]

    @classmethod
    def fit(cls, enrolment: Array, calibration: Array, reference: Array | None) -> Self:
        """Estimate the model from impostor scores.

        Args:
            enrolment: (images, templates) scores of the templates' own original images, with NaN
                for genuine pairs.
            calibration: The same for the calibration photographs.
            reference: The built-in impostor scores of this source, if the method has any.

        Returns:
            The model. Where the inputs disagree, it has the largest mean and variance.
        """
        variances, weight = [0.0], 0.0
        for scores in (enrolment, calibration):
            counts, _, squared_deviation_sums = _compute_row_moments(scores)
            if degrees_of_freedom := np.maximum(counts - 1, 0).sum():
                variances.append(squared_deviation_sums.sum() / degrees_of_freedom)
                # A pair of subjects can occur in both orders.
                weight = max(weight, degrees_of_freedom / 2)
        samples = [calibration[~np.isnan(calibration)]]
        if reference is not None:
            samples.append(reference)
            variances.append(reference.var())
            weight += _REFERENCE_WEIGHT
        return cls(
            max((sample.mean() for sample in samples if sample.size), default=-np.inf),
            max(variances),
            min(weight, _MAX_POOLED_WEIGHT),
            (enrolment, calibration),
        )

    def compute_thresholds(self, scores: Array, far: float) -> Array:
        """Compute the score that each probe must exceed against each template.

        It is the larger of Student's prediction bound and the conformal bound of the gallery's
        own impostor pairs, both in units of the cohort's standard deviation.

        Args:
            scores: (probes, templates).
            far: The false-accept rate of one comparison.

        Returns:
            (probes, templates) thresholds, infinite where there is no estimate of the variance.
        """
        degrees_of_freedom = np.clip(
            scores.shape[1] - 2 + self.weight, _MIN_DEGREES_OF_FREEDOM, _MAX_DEGREES_OF_FREEDOM
        )
        if not self.weight or not self.variance:
            return np.full(scores.shape, np.inf)
        bounds = [-stdtrit(degrees_of_freedom, _RATE_MARGIN * far)]
        for impostors in self.impostor_scores:
            mean, scale = self._estimate_mean_and_scale(impostors)
            normalised = np.sort(((impostors - mean) / scale)[~np.isnan(impostors)])
            if rank := int(far * (normalised.size + 1)):
                bounds.append(normalised[-rank])
        mean, scale = self._estimate_mean_and_scale(scores)
        return np.asarray(mean + max(bounds) * scale)

    def _estimate_mean_and_scale(self, scores: Array) -> tuple[Array, Array]:
        """For each score, predict an impostor score from the rest of its row."""
        counts, means, squared_deviation_sums = _compute_row_moments(scores)
        cohort_size = np.maximum(counts - 1, 1)
        residuals = scores - means
        cohort_mean = np.where(counts > 1, means - residuals / cohort_size, -np.inf)
        cohort_sums = np.maximum(squared_deviation_sums - residuals**2 * counts / cohort_size, 0)
        variance = (cohort_sums + self.weight * self.variance) / (cohort_size - 1 + self.weight)
        return np.maximum(cohort_mean, self.min_mean), np.sqrt(variance * (1 + 1 / cohort_size))


@attrs.frozen(eq=False)
class DecisionModel:
    """The thresholds of a whole gallery, in which a subject has one template for each source.

    Attributes:
        subject_indices: (templates,) ascending from 0.
        cohorts: The column indices and the model of each source that has thresholds.
        pair_count: The number of impostor pairs of a calibration photograph and a subject.
    """

    subject_indices: Array
    cohorts: Sequence[tuple[Array, CohortModel]]
    pair_count: int

    @classmethod
    def fit(
        cls,
        subject_indices: Array,
        sources: Array,
        enrolment: Mapping[str, Array],
        calibration: Array,
        references: Mapping[str, Array],
    ) -> Self:
        """Fit a model to each source that has enough impostor scores.

        Args:
            subject_indices: (templates,) ascending from 0.
            sources: (templates,) each template's source.
            enrolment: For each source, the (images, templates) scores of its templates' first
                images, with NaN for genuine pairs.
            calibration: The same for the calibration photographs.
            references: For each source, the built-in impostor scores. Empty if there are none.

        Returns:
            The model.
        """
        first_columns = np.unique(subject_indices, return_index=True)[1]
        pair_count = int(np.sum(~np.isnan(calibration[:, first_columns])))
        cohorts = []
        for source, scores in enrolment.items():
            columns = np.flatnonzero(sources == source)
            # The built-in scores do not predict the impostor mean of another camera.
            has_mean_estimate = (
                len(columns) > 1
                or source == RENDERINGS
                or np.sum(~np.isnan(calibration[:, columns])) >= MIN_PAIRS_WITHOUT_COHORT
            )
            if has_mean_estimate and (references or pair_count >= MIN_PAIRS_WITHOUT_REFERENCE):
                impostor_scores = scores[:, columns], calibration[:, columns]
                cohorts.append((columns, CohortModel.fit(*impostor_scores, references.get(source))))
        return cls(subject_indices, cohorts, pair_count)

    def identify_probes(self, scores: Array, false_positive_rate: float) -> tuple[Array, Array]:
        """Compute the threshold of each probe's best subject.

        Args:
            scores: (probes, templates).
            false_positive_rate: The false-positive identification rate. It is divided equally
                among the subjects (Bonferroni).

        Returns:
            The (probes, subjects) scores, and (probes,) thresholds, infinite if undefined.
        """
        rate = false_positive_rate / (self.subject_indices[-1] + 1)
        subject_scores, thresholds = self.verify_probes(scores, rate)
        return subject_scores, thresholds[np.arange(len(scores)), subject_scores.argmax(axis=1)]

    def verify_probes(self, scores: Array, far: float) -> tuple[Array, Array]:
        """Compute the threshold of each probe against each subject.

        A subject's score exceeds it exactly when one of their templates exceeds its own.

        Args:
            scores: (probes, templates).
            far: The false-accept rate of one claim. It is divided among a subject's templates.

        Returns:
            The (probes, subjects) scores, and thresholds of that shape, infinite if undefined.
        """
        _, starts, counts = np.unique(self.subject_indices, return_index=True, return_counts=True)
        margins = np.full(scores.shape, -np.inf)
        for columns, cohort in self.cohorts:
            template_counts = counts[self.subject_indices[columns]]
            for count in np.unique(template_counts):
                thresholds = cohort.compute_thresholds(scores[:, columns], far / count)
                mask = template_counts == count
                margins[:, columns[mask]] = (scores[:, columns] - thresholds)[:, mask]
        subject_scores = np.maximum.reduceat(scores, starts, axis=1)
        return subject_scores, subject_scores - np.maximum.reduceat(margins, starts, axis=1)


def _compute_row_moments(scores: Array) -> tuple[Array, Array, Array]:
    """Return each row's count, mean and sum of squared deviations, as columns, without NaN."""
    counts = np.sum(~np.isnan(scores), axis=1, keepdims=True)
    means = np.nansum(scores, axis=1, keepdims=True) / np.maximum(counts, 1)
    return counts, means, np.nansum((scores - means) ** 2, axis=1, keepdims=True)

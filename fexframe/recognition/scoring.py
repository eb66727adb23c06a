"""Scores probes against gallery subjects, with one method or a sum-rule fusion of several."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from fexframe.components.options import clone_unfitted
from fexframe.components.validation import (
    compute_validated_features,
    compute_validated_scores,
    require_contract,
)
from fexframe.data import Array, Sample
from fexframe.errors import FexframeError
from fexframe.kinds import Classifier, Descriptor
from fexframe.recognition.settings import ScoringMethod

type LabelledSamples = Sequence[tuple[Sample, str]]
"""Samples, each with its subject."""

_PROBE_BATCH_SIZE = 1024


@attrs.frozen(eq=False)
class FittedDescriptor:
    """A method with a fitted descriptor, which can be reused for any number of galleries.

    Attributes:
        mean_features: The features of the average face, if scores are relative to it.
    """

    descriptor: Descriptor
    classifier: Classifier
    mean_features: Array | None = None

    @classmethod
    def fit(
        cls, method: ScoringMethod, background: LabelledSamples, gallery: LabelledSamples
    ) -> Self:
        """Fit the descriptor of `method` to `background`, and the average face to `gallery`."""
        descriptor = clone_unfitted(method.descriptor)
        descriptor.fit(_get_samples(background), _get_subjects(background))
        if not method.relative:
            return cls(descriptor, method.classifier)
        features = compute_validated_features(descriptor, _get_samples(gallery))
        return cls(descriptor, method.classifier, features.mean(0))

    def build_scorer(self, gallery: LabelledSamples) -> GalleryScorer:
        """Return a scorer whose classifier is fitted to the features of `gallery`."""
        gallery = sorted(gallery, key=lambda pair: pair[1])
        features = compute_validated_features(self.descriptor, _get_samples(gallery))
        labels = _get_subjects(gallery)
        subjects, start_indices = np.unique(labels, return_index=True)
        classifier = clone_unfitted(self.classifier)
        if self.mean_features is None:
            classifier.fit(features, labels)
            return GalleryScorer(self.descriptor, classifier, subjects, start_indices)
        # Each image has its own score offset, so each is a separate class.
        classifier.fit(features, [f"{index:09}" for index in range(len(labels))])
        mean_classifier = clone_unfitted(self.classifier)
        try:
            mean_classifier.fit(self.mean_features[None], ["average"])
        except (ValueError, FexframeError) as error:
            raise FexframeError(
                "relative = true requires a classifier that accepts one class, such as 'nearest'"
            ) from error
        normalisation = mean_classifier, _compute_finite_scores(mean_classifier, features, 1).T
        return GalleryScorer(self.descriptor, classifier, subjects, start_indices, normalisation)


@attrs.frozen(eq=False)
class GalleryScorer:
    """A method and one gallery, whose features are computed once for any number of probes.

    Attributes:
        subjects: (subjects,) sorted names.
        start_indices: (subjects,) the index of each subject's first image.
        normalisation: A classifier of the average face, and its (1, images) gallery scores.
    """

    descriptor: Descriptor
    classifier: Classifier
    subjects: Array
    start_indices: Array
    normalisation: tuple[Classifier, Array] | None = None

    def compute_scores(self, probes: Sequence[Sample]) -> Array:
        """Return the (probes, subjects) similarity scores of `probes`."""
        scores = np.empty((len(probes), len(self.subjects)))
        for start in range(0, len(probes), _PROBE_BATCH_SIZE):
            rows = slice(start, start + _PROBE_BATCH_SIZE)
            features = compute_validated_features(self.descriptor, probes[rows])
            scores[rows] = self._score_features(features)
        return scores

    def _score_features(self, features: Array) -> Array:
        if self.normalisation is None:
            return _compute_finite_scores(self.classifier, features, len(self.subjects))
        mean_classifier, offsets = self.normalisation
        image_scores = _compute_finite_scores(self.classifier, features, offsets.size) - offsets / 2
        subject_scores = np.maximum.reduceat(image_scores, self.start_indices, axis=1)
        return np.asarray(subject_scores - _compute_finite_scores(mean_classifier, features, 1) / 2)


@attrs.frozen(eq=False)
class Scorer:
    """One method, or the weighted sum of the z-normalised scores of several.

    Attributes:
        descriptors: The fitted methods.
        normalisations: For each method, the offset and then the scale of its scores.
    """

    descriptors: Sequence[FittedDescriptor]
    normalisations: Sequence[tuple[float, float]]

    @classmethod
    def fit(
        cls,
        methods: Sequence[ScoringMethod],
        backgrounds: Sequence[LabelledSamples],
        gallery: LabelledSamples,
    ) -> Self:
        """Return `methods` fitted to one of `backgrounds` each, and normalised on `gallery`."""
        descriptors = [
            FittedDescriptor.fit(method, background, gallery)
            for method, background in zip(methods, backgrounds, strict=True)
        ]
        if len(descriptors) == 1:
            return cls(descriptors, [(0.0, 1.0)])
        labels = np.array(_get_subjects(gallery))
        impostor_mask = labels[:, None] != np.unique(labels)
        total_weight, normalisations = sum(method.weight for method in methods), []
        for method, descriptor in zip(methods, descriptors, strict=True):
            scorer = descriptor.build_scorer(gallery)
            scores = scorer.compute_scores(_get_samples(gallery))[impostor_mask]
            if not scores.std() > 1e-4 * abs(scores.mean()):
                raise FexframeError(
                    "fuse requires 3 or more enrolled subjects whose impostor scores vary; "
                    f"those of the {len(scorer.subjects)} enrolled are constant"
                )
            normalisations.append((-scores.mean(), method.weight / total_weight / scores.std()))
        return cls(descriptors, normalisations)

    def compute_scores(self, gallery: LabelledSamples, probes: Sequence[Sample]) -> Array:
        """Return (probes, subjects) similarities of `probes` to `gallery`'s sorted subjects."""
        pairs = zip(self.descriptors, self.normalisations, strict=True)
        return np.asarray(
            sum(
                (descriptor.build_scorer(gallery).compute_scores(probes) + offset) * scale
                for descriptor, (offset, scale) in pairs
            )
        )


def _get_samples(pairs: LabelledSamples) -> list[Sample]:
    return [sample for sample, _ in pairs]


def _get_subjects(pairs: LabelledSamples) -> list[str]:
    return [subject for _, subject in pairs]


def _compute_finite_scores(classifier: Classifier, features: Array, class_count: int) -> Array:
    """Reject infinite scores, which would make d-prime, fusion and thresholds undefined."""
    scores = compute_validated_scores(classifier, features, class_count)
    require_contract(
        np.isfinite(scores).all(), classifier, "for recognition, scores() must be finite"
    )
    return scores

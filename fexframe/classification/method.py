"""Fits and applies descriptors and classifiers, and validates their return values.

Components receive copies of lists and samples, because the variants of a fold share the originals.
"""

from collections.abc import Sequence

import attrs

from fexframe.components.options import clone_unfitted
from fexframe.components.validation import compute_validated_features
from fexframe.data import Array, Sample
from fexframe.errors import FexframeError
from fexframe.kinds import Aligner, Classifier, Descriptor


@attrs.frozen(eq=False)
class Method:
    """The trainable components of a variant: its `aligner`, `descriptor` and `classifier`."""

    aligner: Aligner
    descriptor: Descriptor
    classifier: Classifier


def fit_descriptor(
    descriptor: Descriptor, samples: Sequence[Sample], labels: Sequence[str]
) -> Descriptor:
    """Return a clone of `descriptor` fitted to `samples` and their `labels`."""
    if len(classes := sorted(set(labels))) < 2:
        raise FexframeError(f"training requires at least 2 expressions, got {classes}")
    descriptor = clone_unfitted(descriptor)
    descriptor.fit([attrs.evolve(sample) for sample in samples], list(labels))
    return descriptor


def extract_features(descriptor: Descriptor, samples: Sequence[Sample]) -> Array:
    """Return the (samples, features) output of the fitted `descriptor` for `samples`.

    Their neutral shapes are removed unless `descriptor.needs.neutral` is set.
    """
    changes = {} if descriptor.needs.neutral else {"neutral": None}
    return compute_validated_features(
        descriptor, [attrs.evolve(sample, **changes) for sample in samples]
    )


def fit_classifier(classifier: Classifier, features: Array, labels: Sequence[str]) -> Classifier:
    """Return a clone of `classifier` fitted to (samples, d) `features` and their `labels`."""
    classifier = clone_unfitted(classifier)
    classifier.fit(features, list(labels))
    return classifier

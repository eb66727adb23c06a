"""A trained pipeline and its file format, which contains no code.

An aligner or descriptor is stored as its options and fitted state. A classifier may wrap any
library's object, so its training features are stored instead, and it is refitted before use.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from fexframe.classification.method import Method, extract_features, fit_classifier, fit_descriptor
from fexframe.components.serialisation import (
    deserialise_component,
    find_code_references,
    serialise_component,
    serialise_options,
)
from fexframe.components.structuring import structure_options
from fexframe.components.validation import compute_validated_scores
from fexframe.data import Array, Template
from fexframe.errors import FexframeError
from fexframe.io.archive import Format
from fexframe.io.templates import deserialise_template, serialise_template
from fexframe.kinds import KINDS
from fexframe.matching.settings import MatchSettings
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.observations import LabelledDataset, Observation

PIPELINE_FORMAT = Format("pipeline", 1)
PIPELINE_FILE = "pipeline.npz"


@attrs.frozen(eq=False)
class Recogniser:
    """A `method` with a fitted aligner and descriptor, and its training `features` and `labels`."""

    method: Method
    features: Array
    labels: Sequence[str]

    @classmethod
    def train(cls, method: Method, dataset: LabelledDataset) -> Self:
        """Return `method` fitted to all usable scans of `dataset`."""
        observations, labels = dataset.select_usable()
        aligner = fit_aligner(method.aligner, observations, dataset.template)
        samples = align_observations(
            aligner, observations, dataset.template, by_subject=method.descriptor.needs.neutral
        )
        descriptor = fit_descriptor(method.descriptor, samples, labels)
        fitted_method = Method(aligner, descriptor, method.classifier)
        return cls(fitted_method, extract_features(descriptor, samples), labels)

    @property
    def score_kind(self) -> str:
        """The classifier's `score_kind`, or a default that names its class."""
        classifier = self.method.classifier
        return getattr(classifier, "score_kind", f"{type(classifier).__name__}'s own")

    def compute_scores(
        self, observations: Sequence[Observation], template: Template
    ) -> list[dict[str, float]]:
        """Return the scores by class of each of `observations`, which are on `template`."""
        method, classes = self.method, sorted(set(self.labels))
        samples = align_observations(
            method.aligner, observations, template, by_subject=method.descriptor.needs.neutral
        )
        classifier = fit_classifier(method.classifier, self.features, self.labels)
        scores = compute_validated_scores(
            classifier, extract_features(method.descriptor, samples), len(classes)
        )
        return [dict(zip(classes, row, strict=True)) for row in scores.tolist()]


@attrs.frozen(eq=False)
class Pipeline:
    """The `matching` settings, `template` and recognisers that classify new scans.

    Attributes:
        main: The recogniser that the study evaluated.
        without_neutral: The fallback if `main` requires a neutral scan and there is none.
        notes: Statements about the training data.
    """

    matching: MatchSettings
    template: Template
    main: Recogniser
    without_neutral: Recogniser | None = None
    notes: Sequence[str] = ()

    def encode(self) -> bytes:
        """Return the content of `pipeline.npz`."""
        recognisers = filter(None, (self.main, self.without_neutral))
        content = {
            "matching": serialise_options(
                attrs.evolve(self.matching, template=None, subdivisions=0)
            ),
            "template": serialise_template(self.template),
            "recognisers": list(map(_serialise_recogniser, recognisers)),
            "notes": list(self.notes),
        }
        return PIPELINE_FORMAT.encode(content)

    @classmethod
    def load(cls, path: str | Path, trust_code: bool = False) -> Self:
        """Return the pipeline at `path`, which is its file or a study's output directory.

        A component named as `file.py:Class` executes that file, so it requires `trust_code`.
        """
        path = Path(path, PIPELINE_FILE) if Path(path).is_dir() else Path(path)
        content = PIPELINE_FORMAT.read(path)
        if not trust_code and (references := find_code_references(content)):
            raise FexframeError(f"{path} would run {references[0]}; add --trust-code to allow it")
        try:
            main, *fallbacks = map(_deserialise_recogniser, content["recognisers"])
            return cls(
                structure_options(content["matching"], MatchSettings),
                deserialise_template(content["template"]),
                main,
                fallbacks[0] if fallbacks else None,
                content["notes"],
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise FexframeError(f"{path} is damaged, or its plugins have changed") from error


def _serialise_recogniser(recogniser: Recogniser) -> dict[str, Any]:
    return {
        "aligner": serialise_component(recogniser.method.aligner),
        "descriptor": serialise_component(recogniser.method.descriptor),
        "classifier": serialise_options(recogniser.method.classifier),
        "features": recogniser.features,
        "labels": list(recogniser.labels),
    }


def _deserialise_recogniser(content: Mapping[str, Any]) -> Recogniser:
    classifier: Any = structure_options(content["classifier"], KINDS["classifier"], "the pipeline")
    method = Method(
        deserialise_component(content["aligner"]),
        deserialise_component(content["descriptor"]),
        classifier,
    )
    return Recogniser(method, content["features"], content["labels"])

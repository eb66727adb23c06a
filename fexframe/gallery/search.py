"""Computes a gallery's templates, scores, and the impostor scores that set its thresholds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from fexframe.data import Array, Sample
from fexframe.errors import FexframeError
from fexframe.gallery.header import serialise_method
from fexframe.gallery.method import GalleryMethod
from fexframe.gallery.store import Gallery, SubjectEntry, decode_portrait
from fexframe.gallery.thresholds import (
    MIN_PAIRS_WITHOUT_COHORT,
    MIN_PAIRS_WITHOUT_REFERENCE,
    PHOTOGRAPHS,
    RENDERINGS,
    DecisionModel,
)
from fexframe.io.archive import Format
from fexframe.io.names import normalise_name
from fexframe.io.outputs import OutputFile
from fexframe.recognition.scoring import FittedDescriptor, GalleryScorer, LabelledSamples

_REFERENCE_FORMAT = Format("gallery reference", 1)
_BUILT_IN_REFERENCE_PATH = Path(__file__).with_name("reference.npz")
# Keeps the cost of the enrolment scores linear in the gallery's size.
_MAX_ENROLMENT_PROBES = 64


@attrs.frozen(eq=False)
class SubjectTemplate:
    """One subject's images from one source, `PHOTOGRAPHS` or `RENDERINGS`."""

    subject_index: int
    source: str
    images: Sequence[Array]


@attrs.frozen(eq=False, slots=False)
class GalleryIndex:
    """Features and thresholds, derived from the `entries` at the time the gallery is opened."""

    method: GalleryMethod
    entries: Sequence[SubjectEntry]

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Read the gallery in `directory`, which must have an enrolled subject."""
        gallery = Gallery(directory)
        index = cls(gallery.read_method(), gallery.people())
        if not index.enrolled_entries:
            raise FexframeError(f"no subject is enrolled in {directory}")
        return index

    @cached_property
    def enrolled_entries(self) -> list[SubjectEntry]:
        """The entries that have enrolled images, not only calibration photographs."""
        return [entry for entry in self.entries if entry.enrolled]

    @cached_property
    def templates(self) -> list[SubjectTemplate]:
        """The templates, in order of subject."""
        templates = []
        for index, entry in enumerate(self.enrolled_entries):
            images_by_source = defaultdict(list)
            for source, image in _classify_images(entry):
                images_by_source[source].append(image)
            templates += [SubjectTemplate(index, *item) for item in images_by_source.items()]
        return templates

    @cached_property
    def reference_scores(self) -> dict[str, Array]:
        """The built-in impostor scores of each source. Only the default method has any."""
        reference = self._reference
        return {key: reference[key]["scores"] for key in (PHOTOGRAPHS, RENDERINGS) if reference}

    @cached_property
    def model(self) -> DecisionModel:
        """The decision thresholds of this gallery."""
        subject_indices = np.array([template.subject_index for template in self.templates])
        sources = np.array([template.source for template in self.templates])
        names = np.array(
            [normalise_name(self.enrolled_entries[index].subject) for index in subject_indices]
        )
        enrolment = {}
        for source in map(str, np.unique(sources)):
            indices = np.flatnonzero(sources == source)[:_MAX_ENROLMENT_PROBES]
            probes = [
                (decode_portrait(self.templates[index].images[0]), names[index])
                for index in indices
            ]
            enrolment[source] = _score_impostors(self._scorer, probes, names)
        calibration = _score_impostors(self._scorer, self._calibration_samples, names)
        return DecisionModel.fit(
            subject_indices, sources, enrolment, calibration, self.reference_scores
        )

    def score_probes(self, probes: Sequence[Sample]) -> Array:
        """Return the (probes, templates) scores of the portraits in `probes`."""
        return self._scorer.compute_scores(probes)

    def format_missing_threshold(self, subject: str) -> str:
        """Return the reason that `subject` has no threshold, and the remedy."""
        if self.reference_scores:
            return (
                f"'{subject}' is the only subject enrolled from a photograph, so impostors cannot "
                "be rejected; enrol another from the same camera, or add "
                f"{MIN_PAIRS_WITHOUT_COHORT} photographs of other people with "
                "`fexframe gallery calibrate`"
            )
        return (
            f"this gallery's method needs {MIN_PAIRS_WITHOUT_REFERENCE} impostor pairs to reject "
            f"impostors (the gallery has {self.model.pair_count}), and two subjects enrolled from "
            f"the same source as '{subject}'; add photographs with `fexframe gallery calibrate`"
        )

    def compute_reference(self) -> dict[str, Any]:
        """Return the calibration photographs' mean features and sorted impostor scores."""
        photographs = self._calibration_samples
        if (subject_count := len({name for _, name in photographs})) < 2:
            raise FexframeError(
                "a reference requires calibration photographs of 2 or more subjects, "
                f"not {subject_count}"
            )
        descriptor = FittedDescriptor.fit(
            self.method.build_scoring_method(), photographs, photographs
        )
        enrolled_samples = [
            (
                decode_portrait(image),
                normalise_name(self.enrolled_entries[template.subject_index].subject),
            )
            for template in self.templates
            for image in template.images
        ]
        reference: dict[str, Any] = {
            "method": self._scoring_options,
            "average": descriptor.mean_features,
        }
        for source, samples in ((RENDERINGS, enrolled_samples), (PHOTOGRAPHS, photographs)):
            scorer = descriptor.build_scorer(samples)
            scores = _score_impostors(scorer, photographs, scorer.subjects)
            reference[source] = {"scores": np.sort(scores[~np.isnan(scores)])}
        return reference

    @property
    def _scoring_options(self) -> dict[str, Any]:
        """The method without its eye finder, since all finders locate the same two points."""
        options = serialise_method(self.method)
        return {key: value for key, value in options.items() if key != "eye_finder"}

    @cached_property
    def _reference(self) -> dict[str, Any]:
        reference = _REFERENCE_FORMAT.read(_BUILT_IN_REFERENCE_PATH)
        return reference if reference["method"] == self._scoring_options else {}

    @cached_property
    def _scorer(self) -> GalleryScorer:
        originals = [
            (decode_portrait(images[0]), normalise_name(entry.subject))
            for entry in self.enrolled_entries
            for images in entry.enrolled.values()
        ]
        descriptor = FittedDescriptor.fit(self.method.build_scoring_method(), originals, originals)
        if self._reference:  # a fixed average keeps a score independent of the other subjects
            descriptor = attrs.evolve(descriptor, mean_features=self._reference["average"])
        return descriptor.build_scorer(
            [
                (decode_portrait(image), f"{index:09}")  # the labels sort as the templates do
                for index, template in enumerate(self.templates)
                for image in template.images
            ]
        )

    @cached_property
    def _calibration_samples(self) -> LabelledSamples:
        return [
            (decode_portrait(images[0]), normalise_name(entry.subject))
            for entry in self.entries
            for images in entry.photographs.values()
        ]


def write_reference(gallery: str | Path, out: str | Path, *, force: bool = False) -> None:
    """Write a gallery's mean features and impostor scores, in the built-in reference's format.

    Args:
        gallery: The directory of a calibrated gallery.
        out: The output file.
        force: Replace `out` even if it was edited or not written by fexframe.
    """
    index = GalleryIndex.open(Path(gallery))
    output = OutputFile(out, list(Path(gallery).rglob("*")), force)
    output.write_files({output.path.name: _REFERENCE_FORMAT.encode(index.compute_reference())})


def _classify_images(entry: SubjectEntry) -> Iterator[tuple[str, Array]]:
    """Yield each enrolled image with its source. A photograph is also kept for calibration."""
    for key, images in entry.enrolled.items():
        is_photograph = key in entry.photographs or any(
            np.array_equal(images[:1], photograph) for photograph in entry.photographs.values()
        )
        for index, image in enumerate(images):
            yield PHOTOGRAPHS if is_photograph and index == 0 else RENDERINGS, image


def _score_impostors(scorer: GalleryScorer, probes: LabelledSamples, column_names: Array) -> Array:
    """Return (probes, columns) scores, with NaN where a probe shows the column's subject."""
    scores = scorer.compute_scores([sample for sample, _ in probes])
    probe_names = np.array([name for _, name in probes], str)
    return np.where(probe_names[:, None] == column_names, np.nan, scores)

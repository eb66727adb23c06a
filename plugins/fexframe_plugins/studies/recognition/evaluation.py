"""Builds one variant's galleries and probes, and converts their scores to its result."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import Failure, FexframeError, PluginError, ScanError
from fexframe.kinds import Needs
from fexframe.recognition import (
    NO_COLOUR,
    LabelledSamples,
    PreprocessedSample,
    requires_scan,
    satisfies_needs,
)
from fexframe.stats import ScoreMatrix
from fexframe.workers import CacheEntry
from fexframe_plugins.studies.recognition.results import (
    ORIGINAL,
    SIMULATED,
    CpuTimes,
    RecognitionResult,
)
from fexframe_plugins.studies.recognition.scoring_jobs import ScoringJob
from fexframe_plugins.studies.recognition.settings import RecognitionSettings
from fexframe_plugins.studies.recognition.splits import RecognitionSplit


@attrs.frozen(eq=False)
class PreprocessedSplit:
    """The preprocessed samples of each set of `split`."""

    split: RecognitionSplit
    gallery: Sequence[PreprocessedSample]
    probes: Sequence[PreprocessedSample]
    background: Sequence[PreprocessedSample]

    @property
    def all_samples(self) -> list[PreprocessedSample]:
        return [*self.gallery, *self.probes, *self.background]

    def restrict_to(self, needs: Needs) -> Self:
        """Return the samples as if only `needs` had been requested."""
        sample_sets = (
            [sample.restrict_to(needs) for sample in samples]
            for samples in (self.gallery, self.probes, self.background)
        )
        return type(self)(self.split, *sample_sets)


def resolve_needs(settings: RecognitionSettings, split: RecognitionSplit) -> Needs:
    """Return the inputs that `settings` requires. Raise if `split` cannot supply them."""
    needs = Needs.union(method.descriptor.needs for method in settings.methods)
    if needs.neutral:
        raise FexframeError(
            "the descriptor requires the neutral scan of the probe's subject, which would leak "
            "the true identity"
        )
    has_only_scans = all(sample.record for sample in (*split.gallery, *split.probes))
    if requires_scan(needs) and not has_only_scans:
        raise FexframeError(
            "the descriptor requires 3D scans as gallery and probes, not photographs"
        )
    return needs


def build_skipped_result(
    label: str, settings: RecognitionSettings, split: RecognitionSplit, failure: Failure
) -> RecognitionResult:
    """Return the result of a variant that was not run because of `failure`.

    A plain `FexframeError` means that the method does not apply to the data, which is no failure.
    """
    skip_reasons = dict.fromkeys(_list_gallery_names(settings, split), failure.reason)
    has_failed = issubclass(failure.error_type, PluginError | ScanError)
    return RecognitionResult(label, split, skip_reasons=skip_reasons, has_failed=has_failed)


@attrs.frozen(eq=False)
class VariantEvaluation:
    """A variant's inputs, and the job that scores them."""

    label: str
    settings: RecognitionSettings
    inputs: PreprocessedSplit
    needs: Needs
    job: ScoringJob

    @classmethod
    def prepare(
        cls, label: str, settings: RecognitionSettings, inputs: PreprocessedSplit, needs: Needs
    ) -> Self:
        """Select `needs` from `inputs`. Raise a `ScanError` if too few samples are usable."""
        inputs = inputs.restrict_to(needs)
        galleries = _build_galleries(settings, inputs, needs)
        if not (probes := _select_usable(inputs.probes, needs)):
            raise _build_scan_error("no probe is usable", inputs.probes)
        backgrounds = [
            _select_usable(inputs.background, method.descriptor.needs)
            if inputs.split.has_background_for(method)
            else galleries[ORIGINAL]
            for method in settings.methods
        ]
        if not all(backgrounds):
            raise _build_scan_error("no background sample is usable", inputs.background)
        job = ScoringJob.create(settings.methods, backgrounds, galleries, probes)
        return cls(label, settings, inputs, needs, job)

    def build_result(self, entry: CacheEntry | Failure) -> RecognitionResult:
        """Return the variant's result from `entry`, the output of `job`."""
        settings, inputs, split = self.settings, self.inputs, self.inputs.split
        if isinstance(entry, Failure):
            return build_skipped_result(self.label, settings, split, entry)
        matrices, skip_reasons, cpu_times = {}, {}, {}
        for name in _list_gallery_names(settings, split):
            if not (gallery := self.job.galleries.get(name)):
                skip_reasons[name] = "no simulated sample has the descriptor's inputs"
                continue
            scores, scoring_seconds = entry[name]
            matrices[name] = self._build_matrix(scores, gallery)
            preprocessing_seconds = sum(
                sample.sum_cpu_seconds(name == SIMULATED) for sample in inputs.all_samples
            )
            cpu_times[name] = CpuTimes(preprocessing_seconds, scoring_seconds)
        qualities = {
            sample.source.subject_key: sample.quality for sample in inputs.gallery if sample.quality
        }
        return RecognitionResult(
            self.label, split, settings.breakdown, qualities, matrices, skip_reasons, cpu_times
        )

    def _build_matrix(self, scores: Array, gallery: LabelledSamples) -> ScoreMatrix:
        """Expand `scores` to all probes and subjects, with NaN for the unusable ones."""
        probes = self.inputs.probes
        indices = {key: index for index, key in enumerate(self.inputs.split.subject_keys)}
        row_mask = [satisfies_needs(probe.original, self.needs) for probe in probes]
        columns = [indices[key] for key in sorted({key for _, key in gallery})]
        all_scores = np.full((len(probes), len(indices)), np.nan)
        all_scores[np.ix_(row_mask, columns)] = scores
        true_indices = np.array([indices[probe.source.subject_key] for probe in probes])
        return ScoreMatrix(all_scores, true_indices, self.settings.far)


def _list_gallery_names(settings: RecognitionSettings, split: RecognitionSplit) -> list[str]:
    has_only_photos = split.gallery and not any(sample.record for sample in split.gallery)
    return [ORIGINAL] if has_only_photos or settings.simulation.is_empty else [ORIGINAL, SIMULATED]


def _build_galleries(
    settings: RecognitionSettings, inputs: PreprocessedSplit, needs: Needs
) -> dict[str, LabelledSamples]:
    originals = _select_usable(inputs.gallery, needs)
    if (subject_count := len({subject for _, subject in originals})) < 2:
        message = f"2 or more subjects must be enrolled, not {subject_count}"
        raise _build_scan_error(message, inputs.gallery)
    if simulations := [
        (simulated, sample.source.subject_key)
        for sample in inputs.gallery
        for simulated in sample.simulated
        if satisfies_needs(simulated, needs)
    ]:
        return {ORIGINAL: originals, SIMULATED: [*originals, *simulations]}
    lacks_colour = any(NO_COLOUR in sample.failure_reasons for sample in inputs.gallery)
    is_applicable = needs != Needs() and not lacks_colour
    if is_applicable and SIMULATED in _list_gallery_names(settings, inputs.split):
        raise _build_scan_error("no head could be animated", inputs.gallery)
    return {ORIGINAL: originals}


def _select_usable(samples: Sequence[PreprocessedSample], needs: Needs) -> LabelledSamples:
    return [
        (sample.original, sample.source.subject_key)
        for sample in samples
        if satisfies_needs(sample.original, needs)
    ]


def _build_scan_error(message: str, samples: Sequence[PreprocessedSample]) -> ScanError:
    return ScanError("; ".join([message, *format_sample_failures(samples)[:1]]))


def format_sample_failures(samples: Sequence[PreprocessedSample]) -> list[str]:
    """Return a line for each failure reason of each of `samples`."""
    return [
        f"{sample.source.id}: {reason}" for sample in samples for reason in sample.failure_reasons
    ]

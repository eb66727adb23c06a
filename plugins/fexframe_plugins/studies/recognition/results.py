"""One variant's score matrices, and the trials and gains derived from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from fexframe.data import Array, Trials
from fexframe.stats import ScoreMatrix
from fexframe.studies import DEFAULT_VARIANT
from fexframe.studies.head_quality import HeadQuality
from fexframe_plugins.studies.recognition.splits import RecognitionSplit

ORIGINAL, SIMULATED = "original", "simulated"


@attrs.frozen
class SubjectGain:
    """One subject's rank-1 rate in both galleries, and the quality of their animated head."""

    subject: str
    original_rate: float
    simulated_rate: float
    quality: HeadQuality


@attrs.frozen
class CpuTimes:
    """CPU seconds of the first, uncached run. They are excluded from reproducible files."""

    preprocessing: float
    scoring: float


@attrs.frozen(eq=False, slots=False)
class RecognitionResult:
    """The result of one variant.

    Attributes:
        head_qualities: By subject key.
        matrices: By name, the scores of each gallery that was run.
        skip_reasons: By name, the reason for each gallery that was not run.
        cpu_times: By gallery name.
        has_failed: The cause of skipping is an error, not a method that is inapplicable.
    """

    label: str
    split: RecognitionSplit
    breakdown_columns: Sequence[str] = ()
    head_qualities: Mapping[str, HeadQuality] = attrs.Factory(dict)
    matrices: Mapping[str, ScoreMatrix] = attrs.Factory(dict)
    skip_reasons: Mapping[str, str] = attrs.Factory(dict)
    cpu_times: Mapping[str, CpuTimes] = attrs.Factory(dict)
    has_failed: bool = False

    def list_report_inputs(self) -> list[object]:
        """Return, as plain values for a cache key, all that the tables and charts depend on."""
        columns = "id", "expression", *self.breakdown_columns
        return [
            (self.label, self.split.subjects, self.breakdown_columns, self.skip_reasons),
            [list(map(probe.get_column, columns)) for probe in self.split.probes],
            {
                name: (matrix.scores, matrix.true_indices, matrix.far)
                for name, matrix in self.matrices.items()
            },
            {key: attrs.astuple(quality) for key, quality in self.head_qualities.items()},
            {name: attrs.astuple(times) for name, times in self.cpu_times.items()},
        ]

    def format_label(self, gallery: str) -> str:
        """Return the label of `gallery` in tables."""
        return gallery if self.label == DEFAULT_VARIANT else f"{self.label} / {gallery}"

    def build_trials(self) -> dict[str, Trials | None]:
        """Return by label each gallery's row for each probe; None if it was not run."""
        return {
            self.format_label(gallery): self._convert_matrix(self.matrices[gallery])
            if gallery in self.matrices
            else None
            for gallery in sorted([*self.matrices, *self.skip_reasons])
        }

    def _convert_matrix(self, matrix: ScoreMatrix) -> Trials:
        failed_mask = np.isnan(matrix.genuine_scores)
        top_indices = np.where(np.isnan(matrix.scores), -np.inf, matrix.scores).argmax(1)
        columns = {
            "id": np.array([probe.id for probe in self.split.probes]),
            "expression": np.array([probe.get_column("expression") for probe in self.split.probes]),
            "expected": matrix.true_indices,
            "predicted": np.where(failed_mask, -1, top_indices),
            "scores": matrix.scores,
            "rank": matrix.ranks,
            "correct": matrix.ranks == 1,
            "error": (matrix.ranks != 1).astype(float),
            "failed": failed_mask,
            "far": np.full(len(matrix.scores), matrix.far),
        }
        return Trials(tuple(self.split.subject_keys), matrix.true_indices, columns)

    @cached_property
    def gains(self) -> list[SubjectGain]:
        """Paper B's figure 18. Subjects at 100% in both galleries are omitted."""
        if len(self.matrices) < 2:
            return []
        matrices, gains = (self.matrices[ORIGINAL], self.matrices[SIMULATED]), []
        subjects = zip(self.split.subject_keys, self.split.subjects, strict=True)
        for index, (key, subject) in enumerate(subjects):
            probe_mask = matrices[0].true_indices == index
            if probe_mask.any() and key in self.head_qualities:
                rates = [float(np.mean(matrix.ranks[probe_mask] == 1)) for matrix in matrices]
                if min(rates) < 1:
                    gains.append(SubjectGain(subject, rates[0], rates[1], self.head_qualities[key]))
        return gains

    def collect_gains(self, measure: str) -> Array:
        """Return (2, subjects) values of the `HeadQuality` field `measure`, and rank-1 gains."""
        pairs = [
            (distance, gain.simulated_rate - gain.original_rate)
            for gain in self.gains
            if (distance := getattr(gain.quality, measure)) is not None
        ]
        return np.array(pairs).reshape(-1, 2).T

    def correlate_gains(self, measure: str) -> float:
        """Return Pearson's r between `measure` and the gains; NaN where it is undefined."""
        distances, gains = self.collect_gains(measure)
        is_defined = len(gains) >= 3 and np.ptp(distances) > 0 and np.ptp(gains) > 1e-12
        return float(np.corrcoef(distances, gains)[0, 1]) if is_defined else np.nan

"""The landmark study's settings, trials and metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, Self

import attrs
import numpy as np

from fexframe.cache import Cache
from fexframe.data import LANDMARKS, Record, Trials
from fexframe.errors import ConfigError, FexframeError
from fexframe.report import Section
from fexframe.studies import BaseStudy, Ranking, VariantResult, WorkEstimate
from fexframe.workers import Runtime
from fexframe_plugins.studies.landmarks.detections import (
    Detection,
    find_pending_keys,
    run_detections,
)
from fexframe_plugins.studies.landmarks.report import build_error_sections, build_worst_scan_blocks
from fexframe_plugins.studies.reference_landmarks import (
    MIN_LANDMARK_COUNT,
    load_reference_landmarks,
    require_reference_landmarks,
)


@attrs.frozen(kw_only=True)
class LandmarkStudy(BaseStudy):
    """Scores landmarkers. Of the match settings, only `preprocessors` and `landmarker` apply.

    Attributes:
        scans: The scans to score. Paper B scores the neutral ones.
    """

    scans: Literal["all", "neutral"] = "all"

    title = "Landmark accuracy"
    default_metrics = (
        *("within_10", "within_5", "mean_mm", "failed"),
        *({"use": "mean", "column": f"within_10.{name}"} for name in LANDMARKS),
    )
    ranking: ClassVar[Ranking] = {"within_10": "max", "within_5": "max", "mean_mm": "min"}

    def load_records(self) -> list[Record]:
        records = [
            record for record in super().load_records() if record.is_neutral or self.scans == "all"
        ]
        if not records:
            raise ConfigError('the dataset has no neutral scan; set scans = "all"')
        require_reference_landmarks(records, "the landmark study requires reference landmarks")
        return records

    def evaluate(self, records: Sequence[Record], runtime: Runtime) -> VariantResult:
        references, failures = load_reference_landmarks(records)
        results = run_detections(records, references, self, runtime)
        detections = [result for result in results if isinstance(result, Detection)]
        failures += [f"{result.record.id}: {result.reason}" for result in results if result.reason]
        if not detections:
            raise FexframeError(f"no scan can be scored; {failures[-len(results)]}")
        notes = []
        if omitted_count := len(records) - len(references):
            notes.append(
                f"Scans with fewer than {MIN_LANDMARK_COUNT} reference landmarks were omitted: "
                f"{omitted_count}."
            )
        if omitted_count := len(results) - len(detections):
            notes.append(
                f"Scans with invalid files or reference landmarks were omitted: {omitted_count}."
            )
        blocks = build_worst_scan_blocks(detections, show_participants=self.show_participants)
        return VariantResult(
            Trials.from_rows((item.record, _score_detection(item)) for item in detections),
            [Section("Worst scans", blocks)],
            notes,
            failures,
            [detection.seconds for detection in detections],
            details=detections,
        )

    @classmethod
    def build_sections(cls, results: Mapping[str, VariantResult], cache: Cache) -> list[Section]:
        detections = {label: result.details for label, result in results.items()}
        return build_error_sections(detections, cache)

    @classmethod
    def estimate_work(cls, variants: Mapping[str, Self], cache: Cache) -> Iterator[WorkEstimate]:
        for variant in variants.values():
            references, _ = load_reference_landmarks(records := variant.load_records())
            yield WorkEstimate(
                len(references), find_pending_keys(records, references, variant, cache)
            )


def _score_detection(detection: Detection) -> dict[str, float]:
    relative_errors = np.array(list(detection.relative_errors.values()))
    values = {
        "within_10": float(np.mean(relative_errors <= 0.1)),
        "within_5": float(np.mean(relative_errors <= 0.05)),
        "failed": float(bool(detection.reason)),
        "point_count": len(relative_errors),
        **{
            f"within_10.{name}": float(error <= 0.1)
            for name, error in detection.relative_errors.items()
        },
    }
    if not detection.reason:
        values["error"] = values["mean_mm"] = relative_errors.mean() * detection.pupil_distance
    return values

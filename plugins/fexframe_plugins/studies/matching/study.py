"""The matching study's settings, trials and metrics."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs
import numpy as np

from fexframe.cache import Cache, make_cache_key
from fexframe.data import Array, KnownTruth, Landmarks, Record, Template, Trials
from fexframe.digests import digest
from fexframe.errors import ConfigError, ScanError
from fexframe.geometry import transfer_landmarks, validate_supplied_landmarks
from fexframe.matching import Match, MatchPlan, ScanFailure
from fexframe.report import ReportImage, Section, create_figure, render_chart
from fexframe.studies import BaseStudy, Ranking, VariantResult, get_or_render
from fexframe.workers import Runtime
from fexframe_plugins.studies.matching.dense_truth import get_true_mesh, score_against_truth
from fexframe_plugins.studies.reference_landmarks import (
    load_reference_landmarks,
    require_reference_landmarks,
)

_ERROR_COLUMNS = ("expression_mm", "moving_mm", "vertex_mm", "landmark_mm")


@attrs.frozen(kw_only=True)
class MatchingStudy(BaseStudy):
    """Scores matches against dense truth, or against landmarks withheld from matching.

    Attributes:
        landmarks: "supplied" passes them to the matcher, so only dense truth can score it.
    """

    landmarks: Literal["supplied", "automatic"] = "automatic"

    title = "Matching accuracy"
    default_metrics = (
        *("vertex_mm", "expression_mm", "moving_mm", "surface_mm", "coverage", "folded"),
        *("landmark_mm", "suspect", "failed"),
    )
    ranking: ClassVar[Ranking] = dict.fromkeys(("failed", *_ERROR_COLUMNS), "min")

    def load_records(self) -> list[Record]:
        records = super().load_records()
        if any(isinstance(record.scan, KnownTruth) for record in records):
            return records
        if self.landmarks == "supplied":
            raise ConfigError(
                'landmarks must be "automatic" for scans without dense truth, not "supplied": '
                "landmarks that initialise a match cannot also score it"
            )
        require_reference_landmarks(
            records, "the scans have neither dense truth nor reference landmarks"
        )
        return records

    def evaluate(self, records: Sequence[Record], runtime: Runtime) -> VariantResult:
        is_automatic = self.landmarks == "automatic"
        references, failures = load_reference_landmarks(records if is_automatic else ())
        plan = MatchPlan(records, self)
        results = sorted(plan.run(runtime), key=lambda result: result.record.id)
        dense_scores = _score_dense_truth(results, plan.template, runtime.cache)
        rows = []
        for result in results:
            record = result.record
            values = {status: float(result.status == status) for status in ("suspect", "failed")}
            if isinstance(result, ScanFailure):
                failures.append(f"{record.id}: {result.reason}")
            elif reference := references.get(record.id):
                try:
                    values["landmark_mm"] = _measure_landmark_error(
                        result, plan.template, reference
                    )
                except ScanError as error:
                    failures.append(f"{record.id}: {error}")
            rows.append((record, values | dense_scores.get(record.id, {})))
        columns = (name for name in _ERROR_COLUMNS if any(name in values for _, values in rows))
        error_column = next(columns, "surface_mm")
        for _, values in rows:
            values["error"] = values.get(error_column, np.nan)
        return self.build_result(Trials.from_rows(rows), failures, plan, results, runtime)

    @classmethod
    def build_sections(cls, results: Mapping[str, VariantResult], cache: Cache) -> list[Section]:
        charts = []
        for column in ("expression_mm", "landmark_mm"):
            if errors := [
                (label, result.trials[column])
                for label, result in results.items()
                if column in result.trials.numeric_columns
            ]:
                key = make_cache_key("error distribution", column, errors)
                plot = functools.partial(_plot_distribution, column, errors)
                charts.append(get_or_render(cache, key, plot))
        return [Section("Error distribution", charts)] if charts else []


def _score_dense_truth(
    results: Sequence[Match | ScanFailure], template: Template, cache: Cache
) -> dict[str, dict[str, float]]:
    matches = [
        result
        for result in results
        if isinstance(result, Match) and isinstance(result.record.scan, KnownTruth)
    ]
    match_keys = [
        (match.key, match.record.id, match.record.subject, match.record.is_neutral)
        for match in matches
    ]
    truth_digests = [digest(mesh.vertices, mesh.triangles) for mesh in map(get_true_mesh, matches)]
    key = make_cache_key("dense truth", match_keys, truth_digests)
    return cache.get_or_compute(key, lambda: score_against_truth(matches, template))


def _measure_landmark_error(match: Match, template: Template, reference: Landmarks) -> float:
    validate_supplied_landmarks(match.record.scan.mesh(), reference)
    actual = transfer_landmarks(template, match.vertices)
    expected = match.frame.transform_landmarks(reference)
    return float(np.mean([np.linalg.norm(actual[name] - expected[name]) for name in expected]))


def _plot_distribution(column: str, errors: Sequence[tuple[str, Array]]) -> ReportImage:
    with create_figure() as figure:
        axes = figure.subplots()
        for label, values in errors:
            axes.ecdf(values[~np.isnan(values)], label=label)
        axes.set(xlabel=column, ylabel="fraction of matched scans", xlim=(0, None))
        axes.legend()
        return render_chart(figure, column, f"The cumulative distribution of {column}.")

"""The base class of studies: shared settings, and the default way to run and compare variants."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import attrs
import numpy as np

from fexframe.cache import Cache, make_cache_key
from fexframe.components.validation import (
    load_validated_records,
    validate_measurements,
    validate_type,
)
from fexframe.data import Record, Registered, Template
from fexframe.data.trials import Trials
from fexframe.errors import Failure, FexframeError, PluginError
from fexframe.geometry.transforms import Similarity
from fexframe.io.visits import get_visit
from fexframe.kinds import Dataset, Metric
from fexframe.matching.job import load_registered
from fexframe.matching.plan import MatchPlan
from fexframe.matching.report import build_match_sections, collect_suspect_ids
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.settings import MatchSettings
from fexframe.report.notes import build_data_notes
from fexframe.report.page import Section, Table
from fexframe.studies.results import StudyResult, VariantResult, WorkEstimate
from fexframe.studies.scoreboard import Ranking, Scoreboard, collect_metrics
from fexframe.studies.validation import validate_variant_result
from fexframe.studies.variants import VariantErrors
from fexframe.workers import Runtime
from fexframe.workers.cached_map import CacheEntry, map_cached


@attrs.frozen(kw_only=True)
class BaseStudy(MatchSettings):
    """A study. Its fields are the keys of a study file, and each variant is one instance.

    A subclass defines `measure`, for values of single matched scans; or `evaluate`, for any other
    protocol; or `run_variants`, where variants share work.

    Attributes:
        dataset: The scans.
        metrics: Metrics to report and compare, in addition to the study's own.
        show_participants: Include images of individual participants in the report and figures.
    """

    dataset: Dataset = attrs.field(metadata={"default": {"use": "scans"}})
    metrics: tuple[Metric, ...] = ()
    show_participants: bool = False

    title: ClassVar[str] = ""
    """The title of the report; by default the class name."""
    default_metrics: ClassVar[Sequence[str | Mapping[str, object]]] = ()
    """The study's own metrics, as a config names them; by default the mean of each column."""
    ranking: ClassVar[Ranking] = {}
    """The metrics that rank the variants, in order of priority, each with "min" or "max"."""
    output_files: ClassVar[Sequence[str]] = ("scores.csv",)
    """The files that are checked for conflicts before any work."""
    starter: ClassVar[Path | None] = None
    """The study file that `fexframe init` copies."""

    def load_records(self) -> list[Record]:
        """Return the scans of this variant. An error here stops the run before any work."""
        return load_validated_records(self.dataset)

    def measure(
        self, record: Record, match: Registered, neutral: Registered | None
    ) -> Mapping[str, float]:
        """Return the values of the scan `record`, by column name. Runs on a worker, and is cached.

        Args:
            match: The template on that scan, upright and in millimetres.
            neutral: The same for the subject's neutral scan, of the same visit if there is one;
                None if the subject has none.
        """
        raise PluginError(f"{type(self).__name__} must define measure() or evaluate()")

    def evaluate(self, records: Sequence[Record], runtime: Runtime) -> VariantResult:
        """Return this variant's result on `records`, using the workers and cache of `runtime`."""
        plan = MatchPlan(records, self)
        results = sorted(plan.run(runtime), key=lambda result: result.record.id)
        entries: dict[str, CacheEntry | Failure] = {
            result.record.id: result for result in results if isinstance(result, Failure)
        }
        matches = [result for result in results if isinstance(result, Match)]
        entries |= _measure_matches(self, plan, matches, runtime)
        errors = {key: entry.reason for key, entry in entries.items() if isinstance(entry, Failure)}
        failures = [f"{scan_id}: {reason}" for scan_id, reason in sorted(errors.items())]
        if len(errors) == len(entries):
            raise FexframeError(f"every scan failed, such as {failures[0]}")
        rows = [
            (record, {"failed": 1.0} if isinstance(entry, Failure) else {**entry, "failed": 0.0})
            for record, entry in ((result.record, entries[result.record.id]) for result in results)
        ]
        return self.build_result(Trials.from_rows(rows), failures, plan, results, runtime)

    def build_result(
        self,
        trials: Trials,
        failures: Sequence[str],
        plan: MatchPlan,
        matches: Sequence[Match | ScanFailure],
        runtime: Runtime,
    ) -> VariantResult:
        """Return `trials`, `failures` and a report on the `matches` of `plan`, via `runtime`."""
        return VariantResult(
            trials,
            build_match_sections(plan, matches, runtime, show_participants=self.show_participants),
            failures=failures,
            cpu_seconds=[match.seconds for match in matches if isinstance(match, Match)],
            suspect_ids=collect_suspect_ids(matches),
        )

    @classmethod
    def build_sections(cls, results: Mapping[str, VariantResult], cache: Cache) -> list[Section]:
        """Return further report sections on all `results`, by label. `cache` stores figures."""
        return []

    @classmethod
    def build_scoreboard(
        cls, variants: Iterable[Self], trials: Mapping[str, Trials | None]
    ) -> Scoreboard:
        """Return the scoreboard of `trials`, by label, with the metrics that `variants` name."""
        columns = (name for table in trials.values() if table for name in table.numeric_columns)
        defaults = cls.default_metrics or [
            {"use": "mean", "column": name} for name in dict.fromkeys(columns)
        ]
        configured_metrics = collect_metrics(
            metric for variant in variants for metric in variant.metrics
        )
        metrics = collect_metrics([*defaults, *configured_metrics.values()])
        return Scoreboard(trials, metrics, cls.ranking, frozenset(configured_metrics))

    @classmethod
    def run_variants(cls, variants: Mapping[str, Self], runtime: Runtime) -> StudyResult:
        """Return the comparison of `variants`, by label, each evaluated with `runtime`."""
        errors = VariantErrors()
        records = errors.prepare_each(variants, lambda label: variants[label].load_records())

        def evaluate_variant(label: str) -> VariantResult:
            study = variants[label]
            return validate_variant_result(study, study.evaluate(records[label], runtime))

        results = errors.run_each(records, evaluate_variant)
        errors.raise_if_all_failed(variants)
        trials = {label: results[label].trials if label in results else None for label in variants}
        scoreboard = cls.build_scoreboard(variants.values(), trials)
        cpu_seconds = {
            label: float(np.median(result.cpu_seconds))
            for label, result in results.items()
            if result.cpu_seconds
        }
        tables = [
            scoreboard.build_summary_table({"median CPU s per scan": cpu_seconds}),
            *scoreboard.build_comparison_tables(scoreboard.compare_variants()),
        ]
        custom_sections = cls.build_sections(results, runtime.cache)
        validate_type(next(iter(variants.values())), custom_sections, Sequence, "build_sections()")
        sections = [Section("Results", tables), *custom_sections]
        notes = build_data_notes(record for label in records for record in records[label])
        failures = []
        for label, result in results.items():
            sections += [Section(f"{s.title}: {label}", s.blocks) for s in result.sections]
            notes += result.notes
            failures += [f"{label}: {failure}" for failure in result.failures]
        if failures:
            notes.append(
                "Some scans failed, and a mean error omits them. Compare `failed` and the paired "
                "differences."
            )
        if failures := [*failures, *errors.format_lines(), *scoreboard.failures]:
            sections.append(Section("Failures", [Table(["failure"], [[f] for f in failures])]))
        suspect_sets = [r.suspect_ids for r in results.values() if r.suspect_ids is not None]
        return StudyResult(
            title=cls.title or cls.__name__,
            results=scoreboard.list_results(),
            sections=sections,
            notes=list(dict.fromkeys(notes)),
            files={"scores.csv": scoreboard.encode_trials()},
            failures=failures,
            suspect_ids=set[str]().union(*suspect_sets) if suspect_sets else None,
        )

    @classmethod
    def estimate_work(cls, variants: Mapping[str, Self], cache: Cache) -> Iterable[WorkEstimate]:
        """Return, for each of `variants` in order, the work that `cache` lacks."""
        plans = (MatchPlan(variant.load_records(), variant) for variant in variants.values())
        return [WorkEstimate.from_plan(plan, cache) for plan in plans]


def _measure_matches(
    study: BaseStudy, plan: MatchPlan, matches: Sequence[Match], runtime: Runtime
) -> dict[str, CacheEntry | Failure]:
    # Without these options in the key, adding a scan or a metric recomputes no other scan.
    study = copy.copy(study)
    object.__setattr__(study, "dataset", None)
    object.__setattr__(study, "metrics", ())
    study_key = make_cache_key("measure", study)
    neutrals = [match for match in reversed(matches) if match.record.is_neutral]
    neutrals_by_subject = {match.record.subject: match for match in neutrals}
    neutrals_by_visit = {_get_visit_key(match.record): match for match in neutrals}
    tasks = [
        (
            match,
            neutrals_by_visit.get(
                _get_visit_key(match.record), neutrals_by_subject.get(match.record.subject)
            ),
        )
        for match in matches
    ]
    keys = [
        make_cache_key(study_key, match.key, neutral and neutral.key, _get_labels(match.record))
        for match, neutral in tasks
    ]
    measure_match = functools.partial(_measure_match, study, plan.settings, plan.template)
    entries = map_cached(runtime, measure_match, tasks, keys, "Measuring")
    return dict(zip((match.record.id for match in matches), entries, strict=True))


def _get_visit_key(record: Record) -> tuple[str, str]:
    return record.subject, get_visit(record)


def _get_labels(record: Record) -> object:
    return record.id, record.subject, record.expression, record.intensity, record.tags


def _measure_match(
    study: BaseStudy, settings: MatchSettings, template: Template, task: tuple[Match, Match | None]
) -> CacheEntry:
    def load_at_true_size(match: Match) -> Registered:
        registered = load_registered(match, settings, template)
        face = Similarity(scale=match.true_scale).transform_face(registered.face)
        return Registered(template, face, match.vertices, match.supported, match.quality)

    match, neutral = task
    values = study.measure(
        match.record, load_at_true_size(match), load_at_true_size(neutral) if neutral else None
    )
    return validate_measurements(study, values)

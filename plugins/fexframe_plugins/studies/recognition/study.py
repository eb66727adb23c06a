"""Runs the variants of the recognition study, which share images and fail separately."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs

from fexframe.cache import Cache, make_cache_key
from fexframe.components import make_equality_key
from fexframe.digests import digest
from fexframe.errors import Failure, FexframeError, PluginError
from fexframe.kinds import Needs
from fexframe.matching import (
    MatchPlan,
    build_match_sections,
    collect_suspect_ids,
    extract_match_settings,
)
from fexframe.recognition import PreprocessedSample, build_match_plan, preprocess_samples
from fexframe.report import Section, Table
from fexframe.studies import (
    Ranking,
    ResultRow,
    Scoreboard,
    StudyResult,
    VariantErrors,
    WorkEstimate,
    get_or_render,
)
from fexframe.workers import Runtime, map_cached
from fexframe_plugins.studies.recognition.comparisons import compute_breakdown, select_pairs
from fexframe_plugins.studies.recognition.evaluation import (
    PreprocessedSplit,
    VariantEvaluation,
    build_skipped_result,
    format_sample_failures,
    resolve_needs,
)
from fexframe_plugins.studies.recognition.notes import (
    build_background_notes,
    build_protocol_notes,
    build_result_notes,
)
from fexframe_plugins.studies.recognition.outputs import encode_metric_files, encode_score_files
from fexframe_plugins.studies.recognition.report import (
    build_portrait_sections,
    build_result_sections,
)
from fexframe_plugins.studies.recognition.results import ORIGINAL, RecognitionResult
from fexframe_plugins.studies.recognition.scoring_jobs import ScoringJob
from fexframe_plugins.studies.recognition.settings import RecognitionSettings
from fexframe_plugins.studies.recognition.splits import RecognitionSplit, build_split

_SCORING_KEYS = ("descriptor", "classifier", "relative", "weight", "fuse", "far", "metrics")

type _Variants = Mapping[str, RecognitionSettings]


@attrs.frozen(kw_only=True)
class RecognitionStudy(RecognitionSettings):
    """Tests whether a gallery enlarged by simulated expressions recognises subjects better.

    Every scan is matched directly to the template, whatever `strategy` is: matching a probe to
    its subject's neutral scan would use the true identity.
    """

    title = "3D-assisted face recognition"
    default_metrics = ("verification_rate", "eer", "rank_1", "d_prime")
    ranking: ClassVar[Ranking] = {
        "rank_1": "max",
        "verification_rate": "max",
        "eer": "min",
        "d_prime": "max",
    }
    output_files = ("splits.csv", "differences.csv", "breakdown.csv", "gains.csv")
    starter = Path(__file__).with_name("starter.toml")

    @classmethod
    def run_variants(cls, variants: Mapping[str, Self], runtime: Runtime) -> StudyResult:
        groups, results_by_label = _group_variants(variants)
        notes: list[str] = []
        samples: list[PreprocessedSample] = []
        appendices: dict[str, list[Section]] = {}
        for group, split in groups:
            group_results, inputs = _run_group(group, split, runtime)
            results_by_label |= group_results
            if inputs:
                settings = next(iter(group.values()))
                labels = [label for label in group if group_results[label].matrices]
                for label in labels:
                    notes += build_background_notes(label, group[label], split)
                notes += build_protocol_notes(settings, split)
                samples += inputs.all_samples
                appendices[", ".join(labels)] = _build_appendix(inputs, settings, runtime)
        results = [results_by_label[label] for label in variants]
        if not appendices:
            first_result = max(results, key=lambda result: result.has_failed)
            raise FexframeError(f"no variant could be run; {first_result.skip_reasons[ORIGINAL]}")
        if sample_failures := list(dict.fromkeys(format_sample_failures(samples))):
            notes.append(
                f"Failures of scans or photographs: {len(sample_failures)}. A probe without a "
                "score against its subject counts as an error in every rate."
            )

        trials = dict(item for result in results for item in result.build_trials().items())
        scoreboard = cls.build_scoreboard(variants.values(), trials)
        rows, files, sections, metric_failures = _analyse_results(
            results, scoreboard, runtime.cache
        )
        errors = VariantErrors(
            (result.label, Failure(result.skip_reasons[ORIGINAL]))
            for result in results
            if result.has_failed
        )
        if failures := [*errors.format_lines(), *sample_failures, *metric_failures]:
            sections.append(
                Section("Failures", [Table(["failure"], [[line] for line in failures])])
            )
        for title, appendix in appendices.items():
            suffix = f" ({title})" if len(appendices) > 1 else ""
            sections += [Section(section.title + suffix, section.blocks) for section in appendix]
        matches = [sample.match for sample in samples if sample.match]
        return StudyResult(
            title=cls.title,
            results=rows,
            sections=sections,
            notes=list(dict.fromkeys([*notes, *build_result_notes(results)])),
            files={**files, **encode_score_files(results)},
            failures=failures,
            suspect_ids=collect_suspect_ids(matches) if matches else None,
        )

    @classmethod
    def estimate_work(cls, variants: Mapping[str, Self], cache: Cache) -> Iterator[WorkEstimate]:
        """Count all samples. Shape requires every scan's match, and simulation the gallery's."""
        for variant in variants.values():
            split = build_split(variant)
            samples = [*split.gallery, *split.probes, *split.background]
            samples_to_match = [] if variant.simulation.is_empty else split.gallery
            try:
                if resolve_needs(variant, split).shape:
                    samples_to_match = samples
            except FexframeError:  # the run reports the reason that the variant is skipped
                samples_to_match = []
            plan = build_match_plan(samples_to_match, variant)
            yield WorkEstimate(len(samples), plan.find_pending_keys(cache))


def _group_variants(
    variants: _Variants,
) -> tuple[list[tuple[_Variants, RecognitionSplit]], dict[str, RecognitionResult]]:
    """Group the `variants` that differ only in `_SCORING_KEYS`.

    Returns each group with its split, and by label the results of variants whose dataset failed.
    """
    groups: dict[object, dict[str, RecognitionSettings]] = defaultdict(dict)
    for label, settings in variants.items():
        fields = attrs.asdict(settings, recurse=False, filter=attrs.filters.exclude(*_SCORING_KEYS))
        groups[make_equality_key(fields)][label] = settings
    splits: list[tuple[_Variants, RecognitionSplit]] = []
    errors = VariantErrors()
    for group in groups.values():
        with errors.isolate(*group, error_type=PluginError):
            splits.append((group, build_split(next(iter(group.values())))))
    return splits, {
        label: build_skipped_result(label, variants[label], RecognitionSplit(), failure)
        for label, failure in errors.items()
    }


def _run_group(
    group: _Variants, split: RecognitionSplit, runtime: Runtime
) -> tuple[dict[str, RecognitionResult], PreprocessedSplit | None]:
    """Return the results of `group` by label, and the inputs of the variants that ran, if any."""
    errors, results = VariantErrors(), {}
    needs = errors.run_each(group, lambda label: resolve_needs(group[label], split))
    inapplicable_labels, evaluations = set(errors), {}
    if needs:
        with errors.isolate(*needs):
            settings = group[next(iter(needs))]
            inputs = _preprocess_split(split, Needs.union(needs.values()), settings, runtime)
            evaluations = errors.run_each(
                needs,
                lambda label: VariantEvaluation.prepare(label, group[label], inputs, needs[label]),
            )
    for label, failure in errors.items():
        results[label] = build_skipped_result(label, group[label], split, failure)
        if label not in inapplicable_labels:
            results[label] = attrs.evolve(results[label], has_failed=True)
    jobs = [evaluation.job for evaluation in evaluations.values()]
    entries = map_cached(runtime, ScoringJob.run, jobs, [job.key for job in jobs], "Scoring")
    for (label, evaluation), entry in zip(evaluations.items(), entries, strict=True):
        results[label] = evaluation.build_result(entry)
    used_needs = [needs[label] for label in needs if results[label].matrices]
    return results, inputs.restrict_to(Needs.union(used_needs)) if used_needs else None


def _preprocess_split(
    split: RecognitionSplit, needs: Needs, settings: RecognitionSettings, runtime: Runtime
) -> PreprocessedSplit:
    arguments = needs, settings.get_eye_finder(), extract_match_settings(settings), runtime
    simulation = None if settings.simulation.is_empty or needs == Needs() else settings.simulation
    return PreprocessedSplit(
        split,
        preprocess_samples(split.gallery, *arguments, "Enrolling", simulation),
        preprocess_samples(split.probes, *arguments, "Probes"),
        preprocess_samples(split.background, *arguments, "Background"),
    )


def _analyse_results(
    results: Sequence[RecognitionResult], scoreboard: Scoreboard, cache: Cache
) -> tuple[list[ResultRow], dict[str, bytes], list[Section], list[str]]:
    """Return the result rows, files, sections and metric failures, from `cache` if possible."""

    def compute_outputs() -> tuple[Any, ...]:
        comparisons = scoreboard.compare_variants(select_pairs(results))
        breakdown = list(compute_breakdown(results, scoreboard))
        files = encode_metric_files(results, list(scoreboard.estimates), comparisons, breakdown)
        sections = build_result_sections(results, scoreboard, comparisons, breakdown)
        rows = list(map(attrs.astuple, scoreboard.list_results()))
        return rows, list(files.items()), sections, scoreboard.failures

    metrics = scoreboard.metrics, sorted(scoreboard.configured_names)
    input_digest = digest([result.list_report_inputs() for result in results])
    key = make_cache_key("recognition results", input_digest, metrics)
    rows, files, sections, failures = get_or_render(cache, key, compute_outputs)
    return [ResultRow(*row) for row in rows], dict(files), sections, failures


def _build_appendix(
    inputs: PreprocessedSplit, settings: RecognitionSettings, runtime: Runtime
) -> list[Section]:
    show_participants = settings.show_participants
    sections = build_portrait_sections(inputs.gallery, inputs.probes) if show_participants else []
    matches_by_id = {
        sample.source.id: sample.match for sample in inputs.all_samples if sample.match
    }
    if matches := list(matches_by_id.values()):
        plan = MatchPlan([match.record for match in matches], settings)
        sections += build_match_sections(
            plan, matches, runtime, show_participants=show_participants
        )
    return sections

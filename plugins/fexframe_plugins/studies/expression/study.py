"""Paper A's expression study, for any number of variants."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar, Self

import attrs

from fexframe.cache import Cache
from fexframe.classification import CrossValidationPlan, cross_validate, plan_cross_validation
from fexframe.components import load_validated_records, make_equality_key
from fexframe.data import BASIC_EXPRESSIONS, reject_cross_subject_duplicates
from fexframe.errors import Failure, FexframeError, PluginError, format_error
from fexframe.io import MODEL_FILE
from fexframe.matching import (
    Match,
    MatchPlan,
    ScanFailure,
    collect_suspect_ids,
    extract_match_settings,
)
from fexframe.report import Section, build_data_notes
from fexframe.shape_models import build_observations, check_labels
from fexframe.studies import Ranking, StudyResult, VariantErrors, WorkEstimate
from fexframe.workers import Runtime
from fexframe_plugins.studies.expression.cached_sections import (
    get_accuracy_sections,
    get_length_section,
    get_model_outputs,
    iterate_match_sections,
)
from fexframe_plugins.studies.expression.inputs import StudyInputs
from fexframe_plugins.studies.expression.outputs import build_result_files
from fexframe_plugins.studies.expression.privacy import MIN_MODEL_SUBJECTS
from fexframe_plugins.studies.expression.results import ClassificationResult
from fexframe_plugins.studies.expression.settings import ExpressionSettings
from fexframe_plugins.studies.expression.training import build_pipeline_files

_DESCRIPTIVE_METRICS = ("balanced_accuracy", "fold_mean", "fold_sd", "failed_rate")
_NO_NEUTRAL_NOTE = (
    "A shape descriptor that requires no neutral scan is tested without one: "
    "its scans are matched in one step and aligned separately."
)


@attrs.define
class _ModelReport:
    sections: list[Section] = attrs.Factory(list)
    files: dict[str, bytes] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)
    failures: list[str] = attrs.Factory(list)


@attrs.frozen(kw_only=True)
class ExpressionStudy(ExpressionSettings):
    """Cross-validates every variant on the same splits by subject, and models the best."""

    title = "Expression study"
    default_metrics = ("accuracy", *_DESCRIPTIVE_METRICS)
    ranking: ClassVar[Ranking] = {"accuracy": "max"}
    output_files = (MODEL_FILE, "pipeline.npz", "predictions.csv", "scores.npz", "splits.json")
    starter = Path(__file__).with_name("starter.toml")

    @classmethod
    def run_variants(cls, variants: Mapping[str, Self], runtime: Runtime) -> StudyResult:
        cv_plans, notes, planning_errors = _plan_variants(variants)
        inputs, results, errors = _evaluate_variants(variants, cv_plans, planning_errors, runtime)
        errors.raise_if_all_failed(variants)
        needs = {label: variant.descriptor.needs for label, variant in variants.items()}
        if any(need.shape and not need.neutral for need in needs.values()):
            notes.append(_NO_NEUTRAL_NOTE)
        if any(result.trials["failed"].any() for result in results.values()):
            notes.append("Some scans failed; each counts as misclassified.")
        notes += [f"The variant '{label}' failed: {errors[label].reason}" for label in errors]
        failures = [
            line for item in inputs.values() for line in item.observations.format_failures()
        ]

        trials = {label: results[label].trials if label in results else None for label in variants}
        scoreboard = attrs.evolve(
            cls.build_scoreboard(variants.values(), trials),
            names_without_interval=frozenset(_DESCRIPTIVE_METRICS),
        )
        results = {label: results[label] for label in scoreboard.rank_variants()}
        pipeline_files, pipeline_notes = build_pipeline_files(
            {label: variants[label] for label in results}, inputs, runtime
        )
        sections = get_accuracy_sections(results, scoreboard, runtime.cache)
        model_report = _ModelReport()
        if labels := [label for label in results if needs[label].neutral]:
            model_report = _build_model_report(variants[labels[0]], inputs[labels[0]], runtime)
        sections += [*model_report.sections, *iterate_match_sections(variants, inputs, runtime)]
        failures += [*errors.format_lines(), *model_report.failures, *scoreboard.failures]
        return StudyResult(
            title=cls.title,
            results=scoreboard.list_results(),
            sections=sections,
            notes=list(dict.fromkeys([*notes, *pipeline_notes, *model_report.notes])),
            files={**build_result_files(results), **pipeline_files, **model_report.files},
            failures=list(dict.fromkeys(failures)),
            suspect_ids=collect_suspect_ids(m for item in inputs.values() for m in item.matches),
        )

    @classmethod
    def estimate_work(cls, variants: Mapping[str, Self], cache: Cache) -> Iterator[WorkEstimate]:
        cv_plans, _, errors = _plan_variants(variants)
        if errors.first_error:
            raise errors.first_error
        for label, variant in variants.items():
            yield WorkEstimate.from_plan(_build_match_plan(cv_plans[label], variant), cache)


def _build_match_plan(cv_plan: CrossValidationPlan, settings: ExpressionSettings) -> MatchPlan:
    return MatchPlan([*cv_plan.neutrals, *cv_plan.scans], settings)


def _plan_variants(
    variants: Mapping[str, ExpressionSettings],
) -> tuple[dict[str, CrossValidationPlan], list[str], VariantErrors]:
    """Return the plans by label, their notes, and the errors of variants whose dataset failed.

    Variants with an equal dataset and evaluation share one plan, so their trials are paired.
    """
    label_groups = defaultdict(list)
    for label, settings in variants.items():
        label_groups[make_equality_key(settings.dataset), settings.evaluation].append(label)
    cv_plans: dict[str, CrossValidationPlan] = {}
    notes, errors = [], VariantErrors()
    for (_, evaluation), labels in label_groups.items():
        with errors.isolate(*labels, error_type=PluginError):
            records = load_validated_records(variants[labels[0]].dataset)
        if labels[0] in errors:
            continue
        needs_neutral = any(variants[label].descriptor.needs.neutral for label in labels)
        cv_plan = plan_cross_validation(records, evaluation, needs_neutral=needs_neutral)
        notes += [*build_data_notes(cv_plan.scans), *cv_plan.notes]
        for label in labels:  # a config for the six basic expressions must run on any dataset
            notes += check_labels(variants[label], records, BASIC_EXPRESSIONS)
        reject_cross_subject_duplicates([*cv_plan.neutrals, *cv_plan.scans])
        cv_plans |= dict.fromkeys(labels, cv_plan)
    return cv_plans, notes, errors


def _evaluate_variants(
    variants: Mapping[str, ExpressionSettings],
    cv_plans: Mapping[str, CrossValidationPlan],
    planning_errors: VariantErrors,
    runtime: Runtime,
) -> tuple[dict[str, StudyInputs], dict[str, ClassificationResult], VariantErrors]:
    """Return by label the inputs, the results, and all errors including `planning_errors`."""
    label_groups: dict[object, list[str]] = defaultdict(list)
    for label, cv_plan in cv_plans.items():
        needs = variants[label].descriptor.needs
        matching_key = make_equality_key(extract_match_settings(variants[label]))
        label_groups[cv_plan, matching_key, needs.neutral, needs.pictures].append(label)
    inputs_by_label, results, errors = {}, {}, copy.copy(planning_errors)
    matches: dict[object, list[Match | ScanFailure]] = {}
    for labels in label_groups.values():
        settings, cv_plan = variants[labels[0]], cv_plans[labels[0]]
        match_plan = _build_match_plan(cv_plan, settings)
        with errors.isolate(*labels):
            if (key := (cv_plan, make_equality_key(match_plan.settings))) not in matches:
                matches[key] = list(match_plan.run(runtime))
            observations = build_observations(
                match_plan, matches[key], cv_plan.scans, settings.descriptor.needs, runtime
            )
            if not observations.scans:
                scan_id, reason = next(iter(observations.failures.items()))
                raise FexframeError(f"every scan failed, such as {scan_id}: {reason}")
            inputs = StudyInputs(cv_plan, match_plan, matches[key], observations)
            methods = {label: variants[label].method for label in labels}
            scores_by_label = cross_validate(inputs.dataset, methods, cv_plan.repetitions, runtime)
            for label, scores in scores_by_label.items():
                if isinstance(scores, Failure):
                    errors[label] = scores
                else:
                    inputs_by_label[label] = inputs
                    results[label] = ClassificationResult(cv_plan, scores)
    return inputs_by_label, results, errors


def _build_model_report(
    settings: ExpressionSettings, inputs: StudyInputs, runtime: Runtime
) -> _ModelReport:
    """Return the outputs that `settings.figures` enables. An error is reported, not raised."""
    report = _ModelReport()
    try:
        if settings.figures.lengths:
            report.sections.append(get_length_section(settings, inputs, runtime))
        if settings.figures.model:
            encoded_model, sections = get_model_outputs(settings, inputs, runtime.cache)
            report.sections += sections
            subject_count = len(inputs.observations.neutrals)
            if settings.show_participants or subject_count >= MIN_MODEL_SUBJECTS:
                report.files[MODEL_FILE] = encoded_model
            else:
                report.notes.append(
                    f"{MODEL_FILE} was not saved: a model of {subject_count} subjects reproduces "
                    "their faces. Set show_participants = true, or use `fexframe model build`."
                )
    except Exception as error:
        report.failures.append(f"the model's figures: {format_error(error)}")
        report.notes.append(f"The model's figures failed: {format_error(error)}")
    return report

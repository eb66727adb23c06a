"""Caches the report's sections. Matplotlib is imported only on a cache miss."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import attrs

from fexframe.cache import Cache, make_cache_key
from fexframe.digests import digest
from fexframe.io import encode_model
from fexframe.matching import build_match_sections
from fexframe.report import Section, build_data_notes
from fexframe.shape_models import build_shape_matrices, fit_morphable_model
from fexframe.studies import Scoreboard, get_or_render
from fexframe.workers import Runtime
from fexframe_plugins.studies.expression.inputs import StudyInputs
from fexframe_plugins.studies.expression.results import ClassificationResult
from fexframe_plugins.studies.expression.settings import ExpressionSettings


def get_accuracy_sections(
    results: Mapping[str, ClassificationResult], scoreboard: Scoreboard, cache: Cache
) -> list[Section]:
    """Return the sections on `results`, best first, and their `scoreboard`."""

    def render_sections() -> list[Section]:
        from fexframe_plugins.studies.expression.accuracy_report import build_accuracy_sections

        return build_accuracy_sections(results, scoreboard)

    plans = [result.cv_plan for result in results.values()]
    splits = [(plans.index(plan), plan.subjects, plan.labels, plan.repetitions) for plan in plans]
    scores = [(label, result.scores) for label, result in results.items()]
    metrics = list(scoreboard.trials), scoreboard.metrics, sorted(scoreboard.configured_names)
    key = make_cache_key("expression accuracy", digest(splits), scores, metrics)
    return get_or_render(cache, key, render_sections)


def get_length_section(
    settings: ExpressionSettings, inputs: StudyInputs, runtime: Runtime
) -> Section:
    """Return the section on accuracy against the descriptor lengths in `settings.figures`."""
    dataset, cv_plan = inputs.dataset, inputs.cv_plan

    def render_section() -> Section:
        from fexframe_plugins.studies.expression.accuracy_report import build_length_section

        return build_length_section(settings, dataset, cv_plan, runtime)

    splits = dataset.key, cv_plan.subjects, cv_plan.labels, cv_plan.repetitions[0]
    options = settings.aligner, settings.classifier, settings.figures.lengths
    key = make_cache_key("expression lengths", digest(splits), options)
    return get_or_render(runtime.cache, key, render_section)


def get_model_outputs(
    settings: ExpressionSettings, inputs: StudyInputs, cache: Cache
) -> tuple[bytes, list[Section]]:
    """Return the encoded model of all scans in `inputs`, and its sections. No accuracy uses it."""
    dataset, notes = inputs.dataset, build_data_notes(inputs.cv_plan.scans)

    def build_outputs() -> tuple[bytes, list[Section]]:
        from fexframe_plugins.studies.expression.figures import build_model_sections

        neutrals = list(inputs.observations.neutrals.values())
        labelled_observations = list(zip(*dataset.select_usable(), strict=True))
        matrices = build_shape_matrices(
            settings.aligner, neutrals, labelled_observations, dataset.template
        )
        model = fit_morphable_model(matrices, dataset.template, settings.model, notes)
        return encode_model(model), build_model_sections(model, matrices, settings)

    options = settings.aligner, settings.model, settings.figures.basis, settings.figures.groupwise
    key = make_cache_key(
        "expression model",
        dataset.key,
        digest(dataset.labels),
        options,
        notes,
        settings.show_participants,
    )
    return get_or_render(cache, key, build_outputs)


def iterate_match_sections(
    variants: Mapping[str, ExpressionSettings],
    inputs_by_label: Mapping[str, StudyInputs],
    runtime: Runtime,
) -> Iterator[Section]:
    """Yield the sections on each distinct set of matches in `inputs_by_label`."""
    label_groups = defaultdict(list)
    for label, inputs in inputs_by_label.items():
        label_groups[id(inputs.matches)].append(label)
    for labels in label_groups.values():
        inputs = inputs_by_label[labels[0]]
        show_participants = any(variants[label].show_participants for label in labels)
        for section in build_match_sections(
            inputs.match_plan, inputs.matches, runtime, show_participants=show_participants
        ):
            title = f"{section.title} ({labels[0]})" if len(label_groups) > 1 else section.title
            yield attrs.evolve(section, title=title)

"""Trains each variant on all its scans, for `predict`."""

import functools
from collections.abc import Callable, Mapping

import attrs

from fexframe.cache import Cache, make_cache_key
from fexframe.classification import PIPELINE_FILE, Method, Pipeline, Recogniser
from fexframe.components import serialise_options
from fexframe.digests import digest
from fexframe.errors import FexframeError, format_error
from fexframe.io import build_file_stems
from fexframe.kinds import Needs
from fexframe.matching import Match, MatchPlan
from fexframe.report import build_data_notes
from fexframe.shape_models import LabelledDataset, build_observations
from fexframe.workers import Runtime
from fexframe_plugins.studies.expression.inputs import StudyInputs
from fexframe_plugins.studies.expression.privacy import stores_images
from fexframe_plugins.studies.expression.settings import ExpressionSettings

_ONE_STEP_SUBJECT_STRIDE = 4


def build_pipeline_files(
    variants: Mapping[str, ExpressionSettings], inputs: Mapping[str, StudyInputs], runtime: Runtime
) -> tuple[dict[str, bytes], list[str]]:
    """Return the pipeline files of `variants`, best first, and a note on each that has none.

    `pipeline.npz` is the first pipeline that could be encoded.
    """
    advance_progress = runtime.create_counter("Saving pipelines", len(variants))
    get_fallback_dataset = functools.cache(functools.partial(_build_fallback_dataset, runtime))
    files: dict[str, bytes] = {}
    notes = []
    for label, stem in build_file_stems(variants).items():
        try:
            content = _encode_pipeline(
                variants[label], inputs[label], get_fallback_dataset, runtime.cache
            )
        except Exception as error:
            notes.append(f"The pipeline of '{label}' was not saved: {format_error(error)}")
        else:
            files.setdefault(PIPELINE_FILE, content)
            if len(variants) > 1:
                files[f"pipelines/{stem}.npz"] = content
        advance_progress()
    return files, notes


def _encode_pipeline(
    settings: ExpressionSettings,
    inputs: StudyInputs,
    get_fallback_dataset: Callable[[StudyInputs, Needs], LabelledDataset],
    cache: Cache,
) -> bytes:
    methods, datasets, plan = [settings.method], [inputs.dataset], inputs.match_plan
    if settings.descriptor.needs.neutral:
        descriptor = settings.without_neutral
        methods.append(Method(settings.aligner, descriptor, settings.without_neutral_classifier))
        datasets.append(get_fallback_dataset(inputs, descriptor.needs))
    notes = build_data_notes(inputs.cv_plan.scans)

    def train_pipeline() -> bytes:
        main_recogniser, *fallbacks = map(Recogniser.train, methods, datasets, strict=True)
        if not settings.show_participants and any(
            map(stores_images, (main_recogniser, *fallbacks))
        ):
            raise FexframeError(
                "the pipeline allows participants' images to be reconstructed; "
                "set show_participants = true"
            )
        fallback = fallbacks[0] if fallbacks else None
        return Pipeline(plan.settings, plan.template, main_recogniser, fallback, notes).encode()

    options = [plan.settings, *methods]
    key = make_cache_key(
        "expression pipeline",
        options,
        serialise_options(options),  # the file stores plugin paths, which component keys omit
        digest([dataset.key for dataset in datasets], inputs.cv_plan.labels),
        notes,
        settings.show_participants,
    )
    return cache.get_or_compute(key, train_pipeline)


def _build_fallback_dataset(runtime: Runtime, inputs: StudyInputs, needs: Needs) -> LabelledDataset:
    """Return the training set of the recogniser for scans that have no neutral.

    Such scans are matched in one step, whose errors differ from those of two-step matching.
    Rematching a fraction of the subjects in one step gives most of the benefit of rematching all.
    """
    plan, scans = inputs.match_plan, inputs.cv_plan.scans
    results = {result.record.id: result for result in inputs.matches}
    if plan.settings.strategy == "two-step" and not any(item.in_correspondence for item in scans):
        subjects = sorted(set(inputs.cv_plan.subjects))[::_ONE_STEP_SUBJECT_STRIDE]
        one_step_plan = MatchPlan(
            [record for record in scans if record.subject in subjects],
            attrs.evolve(plan.settings, strategy="one-step"),
        )
        results |= {
            item.record.id: item for item in one_step_plan.run(runtime) if isinstance(item, Match)
        }
    observations = build_observations(plan, results.values(), scans, needs, runtime)
    return attrs.evolve(inputs, observations=observations).dataset

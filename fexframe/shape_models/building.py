"""Builds a morphable model from raw or matched scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from fexframe.data.model import MorphableModel
from fexframe.errors import FexframeError
from fexframe.io.models import save_model
from fexframe.io.outputs import OutputFile
from fexframe.kinds import Needs
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.report.notes import build_data_notes
from fexframe.shape_models.decomposition import build_shape_matrices, fit_morphable_model
from fexframe.shape_models.label_options import check_labels
from fexframe.shape_models.observations import build_observations
from fexframe.shape_models.settings import ModelSettings
from fexframe.workers import Runtime


@attrs.frozen(eq=False)
class ModelBuildResult:
    """A model, its counts of subjects and expression scans, and a line for each failed scan."""

    model: MorphableModel
    subject_count: int
    scan_count: int
    failures: Sequence[str]


def build_model(
    scans: Scans,
    out: str | Path | None = None,
    *,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> ModelBuildResult:
    """Match, align and decompose `scans`, and return the `model` and the `failures`.

    Args:
        out: The model file to write; None writes nothing.
        force: Overwrite an existing file that fexframe did not write.
        runtime: Supplies the workers and the cache.
        options: Those of `match`, and `aligner` and `model` as in a study file, such as
            `model={"identity": {"components": 20}}`.
    """
    records, settings = resolve_inputs(scans, options, ModelSettings)
    runtime = runtime or Runtime()
    check_labels(settings, records)
    runtime.check_resources()
    output = (
        None if out is None else OutputFile(out, list_input_files(scans, records, options), force)
    )
    plan = MatchPlan(records, settings)
    expression_records = [r for r in records if not r.is_neutral and not r.is_pose_or_occlusion]
    observations = build_observations(
        plan, plan.run(runtime), expression_records, Needs(shape=True, neutral=True), runtime
    )
    failures = observations.format_failures()
    if not observations.neutrals:
        message = "a model requires at least 1 usable neutral scan, got 0"
        raise FexframeError("; ".join([message, *failures[:1]]))
    labelled_observations = [
        (observations.scans[record.id], record.expression)
        for record in expression_records
        if record.id in observations.scans
    ]
    matrices = build_shape_matrices(
        settings.aligner, [*observations.neutrals.values()], labelled_observations, plan.template
    )
    model = fit_morphable_model(matrices, plan.template, settings.model, build_data_notes(records))
    if output:
        output.save(lambda path: save_model(model, path))
    return ModelBuildResult(model, len(matrices.neutrals), len(matrices.residuals), failures)

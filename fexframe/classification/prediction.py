"""Classifies the expression of new scans with a stored pipeline."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from fexframe.classification.pipeline import Pipeline, Recogniser
from fexframe.classification.rest.detector import RestDetector
from fexframe.data import NEUTRAL, Record
from fexframe.errors import FexframeError
from fexframe.io.templates import save_template
from fexframe.matching.inputs import Scans, resolve_records
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match
from fexframe.shape_models.observations import build_observations
from fexframe.workers import Runtime

_UNKNOWN_EXPRESSION = "unnamed"


@attrs.frozen
class Prediction:
    """The result for one scan.

    Attributes:
        expression: "neutral" for a face at rest, otherwise the class with the highest score; None
            if the scan failed.
        scores: The classifier's scores by class, descending. Rest detection does not use them.
        score_kind: Their type, such as "votes" or "probabilities". A scan with no neutral may go
            to another classifier, and scores of different types are not comparable.
        used_neutral: Whether the subject's neutral scan was the reference.
        status: "ok", "suspect" or "failed", as in matching, with its `reason`.
    """

    id: str
    expression: str | None
    scores: Mapping[str, float]
    score_kind: str
    used_neutral: bool
    status: str
    reason: str


def predict(
    scans: Scans,
    pipeline: Pipeline | str | Path,
    *,
    neutral: Scans | None = None,
    trust_code: bool = False,
    dataset: Mapping[str, object] | None = None,
    runtime: Runtime | None = None,
) -> list[Prediction]:
    """Return the predicted expression of each of `scans`.

    Args:
        pipeline: A pipeline, its file, or a study's output directory.
        neutral: The neutral scan of the subject of all `scans`. If it is None, a subject with both
            neutral and other scans has their first neutral as the reference, which gets no
            prediction. Any other scan is classified without a reference.
        trust_code: Allow the pipeline to execute the `.py` files that it names.
        dataset: Options of the `scans` dataset, such as `{"landmarks": "points.csv"}`.
        runtime: Supplies the workers and the cache.
    """
    pipeline = pipeline if isinstance(pipeline, Pipeline) else Pipeline.load(pipeline, trust_code)
    records = resolve_records(scans, dataset or {})
    if neutral is None:
        references = _select_references(records)
    else:
        references = [_resolve_reference(neutral, dataset or {})]
        records = [attrs.evolve(record, subject="") for record in records]
    queries = [
        attrs.evolve(record, expression=_UNKNOWN_EXPRESSION)
        for record in records
        if record not in references
    ]
    reference_subjects = {record.subject for record in references}
    paired_queries = [query for query in queries if query.subject in reference_subjects]
    unpaired_queries = [
        attrs.evolve(query, subject=query.id)
        for query in queries
        if query.subject not in reference_subjects
    ]
    needs_neutral = pipeline.main.method.descriptor.needs.neutral
    fallback = pipeline.without_neutral if needs_neutral else pipeline.main
    runtime = runtime or Runtime()
    runtime.check_resources()
    predictions: dict[str, Prediction] = {}
    if unpaired_queries:
        if fallback is None:
            raise FexframeError(
                f"the pipeline requires a neutral scan, and '{unpaired_queries[0].id}' has none; "
                "pass one with --neutral"
            )
        predictions |= _classify_scans(pipeline, fallback, unpaired_queries, [], runtime)
    if paired_queries:
        predictions |= _classify_scans(pipeline, pipeline.main, paired_queries, references, runtime)
    return [predictions[query.id] for query in queries]


def _select_references(records: Sequence[Record]) -> list[Record]:
    """Return the first neutral scan, by id, of each subject who also has an expression scan."""
    subjects = {record.subject for record in records if not record.is_neutral}
    references = {
        record.subject: record
        for record in sorted(records, key=lambda record: record.id, reverse=True)
        if record.is_neutral and record.subject in subjects
    }
    return list(references.values())


def _resolve_reference(neutral: Scans, options: Mapping[str, object]) -> Record:
    records = resolve_records(neutral, options)
    if len(records) != 1:
        raise FexframeError(f"neutral must be exactly 1 scan, got {len(records)}")
    reference: Record = attrs.evolve(
        records[0], id=f"neutral/{records[0].id}", subject="", expression=NEUTRAL
    )
    return reference


def _classify_scans(
    pipeline: Pipeline,
    recogniser: Recogniser,
    scans: Sequence[Record],
    references: Sequence[Record],
    runtime: Runtime,
) -> dict[str, Prediction]:
    with tempfile.TemporaryDirectory() as directory:  # `MatchSettings.template` must be a path
        save_template(pipeline.template, template_path := Path(directory, "template.npz"))
        settings = attrs.evolve(pipeline.matching, template=template_path)
        plan = MatchPlan([*references, *scans], settings)
        results = list(plan.run(runtime))
        needs = recogniser.method.descriptor.needs
        observation_set = build_observations(plan, results, scans, needs, runtime)
    warnings = {result.record.id: result.reason for result in results if isinstance(result, Match)}
    score_kind, observations = recogniser.score_kind, observation_set.scans
    predictions = {
        scan_id: Prediction(scan_id, None, {}, score_kind, bool(references), "failed", reason)
        for scan_id, reason in observation_set.failures.items()
    }
    if not observations:
        return predictions
    score_rows = recogniser.compute_scores([*observations.values()], pipeline.template)
    detector = RestDetector.from_template(pipeline.template).include_classes(recogniser)
    for (scan_id, observation), row in zip(observations.items(), score_rows, strict=True):
        scores = dict(sorted(row.items(), key=lambda item: -item[1]))
        predictions[scan_id] = Prediction(
            id=scan_id,
            expression=NEUTRAL if detector.is_at_rest(observation) else next(iter(scores)),
            scores=scores,
            score_kind=score_kind,
            used_neutral=observation.neutral is not None,
            status="suspect" if warnings[scan_id] else "ok",
            reason=warnings[scan_id],
        )
    return predictions

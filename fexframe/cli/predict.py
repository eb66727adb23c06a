"""`fexframe predict`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli import common


def register_commands(app: typer.Typer) -> None:
    app.command("predict")(predict_expressions)


def predict_expressions(
    scans: common.Scans,
    pipeline: Annotated[
        Path,
        typer.Option(
            "--pipeline", "-p", metavar="PATH", help="A run's directory, or a pipeline's file."
        ),
    ],
    neutral: Annotated[
        Path | None, typer.Option(metavar="SCAN", help="The same subject's neutral scan.")
    ] = None,
    landmarks: common.LandmarkFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Let the pipeline run the .py files it names.")
    ] = False,
    overrides: common.Overrides = None,
    jobs: common.Jobs = None,
) -> None:
    """Predict the expression of new scans, or `neutral`, and score every class."""
    import attrs

    from fexframe.classification import prediction
    from fexframe.classification.pipeline import Pipeline

    loaded_pipeline = Pipeline.load(pipeline, trust_code)
    dataset = common.parse_dataset_options(overrides, landmarks=landmarks)
    with common.open_runtime(jobs) as runtime:
        results = prediction.predict(
            scans, loaded_pipeline, neutral=neutral, dataset=dataset, runtime=runtime
        )
    notes = [f"the pipeline's training data: {note}" for note in loaded_pipeline.notes]
    if loaded_pipeline.without_neutral and not all(result.used_neutral for result in results):
        notes.append("a scan with no neutral is classified less accurately than the report states")
    notes += [
        f"{result.id} is suspect: {result.reason}"
        for result in results
        if result.status == "suspect"
    ]
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    if as_json:
        print(json.dumps([attrs.asdict(result) for result in results], indent=2))
    else:
        classes = sorted(set(loaded_pipeline.main.labels))
        rows = (
            [
                result.id,
                result.expression,
                result.score_kind,
                *(f"{result.scores[name]:.2f}" for name in classes),
            ]
            for result in results
            if result.scores
        )
        common.print_table(["id", "expression", "scores", *classes], rows)
    if failed_results := [result for result in results if result.status == "failed"]:
        for result in failed_results:
            print(f"failed: {result.id}: {result.reason}", file=sys.stderr)
        raise typer.Exit(1)

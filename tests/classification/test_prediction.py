import json

import attrs

from fexframe import create, load_template, predict
from fexframe.classification import Method, Pipeline, Recogniser
from fexframe.shape_models import LabelledDataset


def test_predict_classifies_new_subject(
    expression_run, write_true_matches, session_runtime, tmp_path
):
    records = create("dataset", "scans", path=write_true_matches(tmp_path, [7])).records()
    expression_scans = [record for record in records if not record.is_neutral]
    neutrals = [record for record in records if record.is_neutral]
    for scans, neutral, uses_neutral, score_kind in [
        (records, None, True, "votes"),
        (expression_scans, neutrals, True, "votes"),
        (expression_scans, None, False, "probabilities"),
    ]:
        predictions = predict(
            scans, expression_run.directory, neutral=neutral, runtime=session_runtime
        )
        assert [(p.expression, p.used_neutral, p.score_kind) for p in predictions] == [
            (record.expression, uses_neutral, score_kind) for record in expression_scans
        ]


def test_predict_command_isolates_corrupt_scan(
    expression_run, write_true_matches, tmp_path, run_cli
):
    (write_true_matches(tmp_path, [7]) / "person007_disgust.ply").write_text("ply\n")
    status, stdout, _ = run_cli(
        "predict", tmp_path, "-p", expression_run.directory, "--json", "-j", "1"
    )
    assert status == 1
    expressions = [prediction["expression"] for prediction in json.loads(stdout)]
    assert expressions == [None, "happiness", "surprise"]


def test_predict_command_prints_score_kind(expression_run, write_true_matches, tmp_path, run_cli):
    table = write_true_matches(tmp_path, [6, 7]) / "matches.csv"
    table.write_text(table.read_text().replace(",person006,neutral,", ",other,neutral,"))
    status, stdout, _ = run_cli("predict", tmp_path, "-p", expression_run.directory, "-j", "1")
    assert status == 0
    rows = {row[0]: row[2:] for row in map(str.split, stdout.splitlines())}
    for number, expected_kind, expected_sum in ("006", "probabilities", 1), ("007", "votes", 3):
        score_kind, *scores = rows[f"person{number}_surprise"]
        assert (score_kind, round(sum(map(float, scores)))) == (expected_kind, expected_sum)


def test_pipeline_round_trip_preserves_scores(expression_run, true_observations, tmp_path):
    observations, labels = zip(*true_observations[1], strict=True)
    template = load_template()
    method = Method(
        create("aligner", "robust"),
        create("descriptor", "concat", parts=["elastic-net", "joint-fit"]),
        create("classifier", "forest", trees=10),
    )
    recogniser = Recogniser.train(method, LabelledDataset(template, observations, labels))
    pipeline = attrs.evolve(Pipeline.load(expression_run.directory), main=recogniser)
    (tmp_path / "pipeline.npz").write_bytes(pipeline.encode())
    scores = Pipeline.load(tmp_path).main.compute_scores(observations, template)
    assert scores == recogniser.compute_scores(observations, template)

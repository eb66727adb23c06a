from pathlib import Path

import attrs
import numpy as np
import pytest

from fexframe import ConfigError, Record, Runtime, Trials, create, load_template, run, write_mesh
from fexframe.geometry.transforms import Similarity
from fexframe.io.landmarks import write_landmarks
from fexframe.io.tables import read_table
from fexframe.matching.results import Match
from fexframe_plugins.studies.matching.dense_truth import score_against_truth
from fexframe_plugins.studies.matching.study import MatchingStudy

EXAMPLE_PATH = Path(__file__).parents[3] / "examples/matching.toml"


@pytest.fixture(scope="module")
def exact_matches():
    """Return the ground-truth matches of one subject's neutral and surprise scans."""
    dataset = create("dataset", "people", subjects=1, expressions=["surprise"], landmarks=True)
    return [
        Match(record, "", Similarity(), record.scan.truth().vertices, None, {}, False, {}, "", b"")
        for record in dataset.records()
    ]


def score_matches(*matches):
    scores = score_against_truth(matches, load_template())
    return [scores[match.record.id] for match in matches]


def test_score_against_truth_is_zero_for_exact_match(exact_matches):
    neutral_scores, scores = score_matches(*exact_matches)
    assert "expression_mm" not in neutral_scores
    assert scores.pop("coverage") == 1
    assert max(scores.values()) < 0.01


def test_score_against_truth_measures_translation(exact_matches):
    neutral, surprise = exact_matches
    translated_match = attrs.evolve(surprise, vertices=surprise.vertices + np.array([2, 0, 0]))
    scores = score_matches(neutral, translated_match)[1]
    errors = [scores[name] for name in ("vertex_mm", "expression_mm", "moving_mm")]
    assert errors == pytest.approx([2, 2, 2], abs=0.02)
    assert 0 < scores["surface_mm"] < 2


def test_coverage_detects_collapsed_match(exact_matches):
    collapsed_matches = [
        attrs.evolve(match, vertices=match.vertices[:1] + 1e-3 * match.vertices)
        for match in exact_matches
    ]
    assert score_matches(*collapsed_matches)[1]["coverage"] < 0.05


def build_scoreboard(**errors_by_label):
    """Return the scoreboard of lists of `vertex_mm`, where NaN is a failed scan."""
    trials = {
        label: Trials.from_rows(
            (
                Record(f"scan{index}", None, f"subject{index}"),
                {"vertex_mm": error, "failed": float(np.isnan(error))},
            )
            for index, error in enumerate(errors)
        )
        for label, errors in errors_by_label.items()
    }
    return MatchingStudy.build_scoreboard([], {"not run": None, **trials})


def test_compare_variants_excludes_scans_failed_by_either_variant():
    scoreboard = build_scoreboard(complete=[1, 1, 1, 9], incomplete=[1, 1, 1, np.nan])
    differences = {item.metric: item.difference for item in scoreboard.compare_variants()}
    assert attrs.astuple(differences["vertex_mm"]) == (0, 0, 0)
    rows = [row for row in scoreboard.list_results() if row.metric == "vertex_mm"]
    assert [row.value for row in rows] == [None, 3, 1]


def test_variants_are_ranked_by_failures_then_error():
    scoreboard = build_scoreboard(incomplete=[1, np.nan], coarse=[3, 3], fine=[2, 2])
    rows = scoreboard.build_summary_table({"CPU s": {"fine": 2.0}}).rows
    assert [row[1] for row in rows] == ["fine", "coarse", "incomplete", "not run"]
    assert [row[-1] for row in rows] == [2.0, None, None, None]


def test_example_ranks_flow_above_tps(tmp_path):
    overrides = ["dataset.subjects=1", 'dataset.expressions=["surprise"]']
    result = run(EXAMPLE_PATH, tmp_path, overrides=overrides, runtime=Runtime(jobs=1))
    values = {(row.variant, row.metric): row.value for row in result.results}
    assert values["flow", "expression_mm"] < values["tps", "expression_mm"]
    assert values["tps", "failed"] == 0
    page = (tmp_path / "report.html").read_text()
    assert "Matches: tps" in page and "median CPU s" in page
    assert "CPU" not in (tmp_path / "results.csv").read_text()
    errors = {
        row["expression"]: row.parse_number("expression_mm")
        for row in read_table(tmp_path / "scores.csv")
        if row["variant"] == "tps"
    }
    assert errors == {"neutral": None, "surprise": values["tps", "expression_mm"]}


def test_study_scores_scan_files_by_withheld_landmarks(tmp_path, exact_matches):
    scan = exact_matches[0].record.scan
    write_mesh(tmp_path / "face.ply", scan.mesh())
    write_landmarks(tmp_path / "points.csv", {"face": scan.landmarks()})
    dataset = {"path": str(tmp_path / "face.ply"), "landmarks": str(tmp_path / "points.csv")}
    study = {"study": "matching", "dataset": dataset, "matcher": {"use": "tps", "passes": 0}}
    result = run(study, tmp_path / "out", runtime=Runtime(jobs=1))
    values = {row.metric: row.value for row in result.results}
    assert set(values) == {"landmark_mm", "suspect", "failed"}
    # The spline interpolates its input landmarks, so leaked references would give 0.
    assert 0.5 < values["landmark_mm"] < 4
    with pytest.raises(ConfigError, match="automatic"):
        run(study, tmp_path / "out", overrides=["landmarks=supplied"])
    with pytest.raises(ConfigError, match="neither dense truth nor reference"):
        run(study | {"dataset": {"path": dataset["path"]}}, tmp_path / "out")

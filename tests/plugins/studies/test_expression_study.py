import csv
import json
import shutil

import numpy as np
import pytest

from fexframe import Cache, ConfigError, FexframeError, Runtime, run
from fexframe.classification import Pipeline
from fexframe.components import serialise_options
from fexframe.matching import MatchPlan
from fexframe.studies.runner import load_study


def build_config(directory, **options):
    return {
        "study": "expression",
        "dataset": {"path": str(directory)},
        "figures": {"model": False, "lengths": []},
        **options,
    }


def get_metric_values(result, metric="accuracy"):
    return {row.variant: row.value for row in result.results if row.metric == metric}


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.fixture
def scan_directory(match_directory, tmp_path):
    """Return a modifiable copy of `match_directory`."""
    return shutil.copytree(match_directory, tmp_path / "scans")


@pytest.fixture
def run_study(session_runtime, tmp_path):
    """Return a function that runs a study with no figures into `tmp_path / "out"`."""
    return lambda directory, **options: run(
        build_config(directory, **options), tmp_path / "out", runtime=session_runtime
    )


def test_example_classifies_expressions_and_plots_figures(expression_run):
    directory, result = expression_run.directory, expression_run.result
    assert not result.failures
    assert get_metric_values(result).keys() == {"FEx-D", "FEx-D'", "both"}
    assert min(get_metric_values(result).values()) > 0.85
    assert all(row.ci_low < 0.9 for row in result.results if row.metric == "accuracy")
    assert any("synthetic" in note for note in result.notes)
    figures = {path.stem for path in (directory / "figures").iterdir()}
    assert figures >= {"modes", "compactness", "tsne", "descriptor_length", "confusion_both"}
    assert figures >= {"coefficient_correlations", "coefficients_against_labels"}
    assert len(json.loads((directory / "splits.json").read_text())["splits"]) == 1


@pytest.mark.parametrize(
    ("name", "text_columns"),
    [("summary", {"variant"}), ("paired_differences", {"metric", "first", "second", "conclusion"})],
)
def test_exported_tables_have_one_number_per_cell(expression_run, name, text_columns):
    content = (expression_run.directory / f"tables/{name}.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(content.splitlines()))
    assert len(rows) == 3
    numbers = [float(row[column]) for row in rows for column in row.keys() - text_columns]
    assert numbers and np.isfinite(numbers).all()


def test_results_are_byte_identical_with_two_workers(expression_run, tmp_path):
    overrides = [expression_run.overrides[0], "figures={model=false, lengths=[]}"]
    run(expression_run.config, tmp_path, overrides=overrides, runtime=Runtime(2, Cache(None)))
    for name in ("results.csv", "predictions.csv", "scores.npz"):
        assert (tmp_path / name).read_bytes() == (expression_run.directory / name).read_bytes()


def test_cached_rerun_writes_same_files_without_fitting_or_plotting(
    expression_run, session_runtime, tmp_path, monkeypatch, no_workers
):
    monkeypatch.setattr("fexframe.classification.method.clone_unfitted", None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", None)
    run(
        expression_run.config, tmp_path, overrides=expression_run.overrides, runtime=session_runtime
    )
    assert read_files(tmp_path) == read_files(expression_run.directory)


def test_cache_is_invalidated_by_labels_and_settings(run_study, scan_directory, tmp_path):
    run_study(scan_directory)
    table = scan_directory / "matches.csv"
    table.write_text(table.read_text().replace(",disgust,", ",dislike,"))
    run_study(scan_directory, without_neutral_classifier="nearest")
    pipeline = Pipeline.load(tmp_path / "out")
    assert "dislike" in pipeline.main.labels
    assert "dislike" in (tmp_path / "out/figures/confusion_default.svg").read_text()
    assert pipeline.without_neutral.score_kind == "minus distances"


def test_study_rejects_unknown_label_before_any_work(match_directory, tmp_path):
    basis = {"use": "groupwise-pca", "per_label": {"hapiness": 2}}
    descriptor = {"use": "concat", "parts": ["projection", {"use": "elastic-net", "basis": basis}]}
    runtime = Runtime(1, Cache(tmp_path / "cache"))
    message = r"descriptor.parts\[1\].basis.per_label: .* did you mean 'happiness'"
    with pytest.raises(ConfigError, match=message):
        run(build_config(match_directory, descriptor=descriptor), tmp_path / "out", runtime=runtime)
    assert runtime.cache.usage() == (0, 0)


def test_study_accepts_rare_label_and_absent_basic_expression(run_study, scan_directory):
    table = scan_directory / "matches.csv"
    table.write_text(table.read_text().replace(",disgust,", ",wink,", 1))
    descriptor = {"use": "elastic-net", "basis": {"per_label": {"wink": 1, "fear": 2}}}
    result = run_study(scan_directory, descriptor=descriptor)
    assert not result.failures
    assert any("No scan has the label 'fear'" in note for note in result.notes)


def test_shuffled_labels_score_at_chance(run_study, match_directory):
    seeds = {str(seed): {"evaluation": {"seed": seed, "shuffle": True}} for seed in range(4)}
    result = run_study(match_directory, sweep={"seed": seeds})
    assert np.mean(list(get_metric_values(result).values())) == pytest.approx(1 / 3, abs=0.17)


def test_failed_scans_are_misclassified_and_failed_variant_is_isolated(run_study, scan_directory):
    (scan_directory / "person002_neutral.ply").write_text("ply\n")
    variants = {"valid": {}, "invalid": {"aligner": {"region": "ears"}}}
    result = run_study(scan_directory, sweep={"axis": variants})
    failure_rates = get_metric_values(result, "failed_rate")
    assert failure_rates == {"valid": pytest.approx(1 / 6), "invalid": None}
    assert 0.6 < get_metric_values(result)["valid"] <= 5 / 6
    assert len(result.failures) == 5
    assert "'ears'" in result.failures[-1]


def test_study_rejects_duplicate_scan_across_subjects(run_study, scan_directory):
    shutil.copy(scan_directory / "person001_disgust.ply", scan_directory / "person002_disgust.ply")
    with pytest.raises(FexframeError, match="same scan under two subjects"):
        run_study(scan_directory)


def test_descriptor_without_neutral_forces_one_step_matching(tmp_path):
    variants = load_study(build_config(tmp_path, descriptor="joint-fit"))[2]
    assert variants["default"].strategy == "one-step"


def test_fallback_recogniser_trains_on_one_step_matches(run_study, tmp_path, monkeypatch):
    plans, run_plan = [], MatchPlan.run
    monkeypatch.setattr(
        MatchPlan, "run", lambda plan, runtime: plans.append(plan) or run_plan(plan, runtime)
    )
    dataset = {"use": "people", "subjects": 2, "expressions": ["anger", "fear"], "landmarks": True}
    run_study("", dataset=dataset, matcher={"use": "tps", "passes": 0})
    batches = [(plan.settings.strategy, len(plan.records)) for plan in plans]
    assert batches == [("two-step", 6), ("one-step", 2)]
    fallback = Pipeline.load(tmp_path / "out").without_neutral
    assert serialise_options(fallback.method.classifier) == {"use": "lda"}
    assert len(fallback.labels) == 4


def test_saved_pipeline_with_python_file_requires_trust_code(run_study, match_directory, tmp_path):
    (tmp_path / "plugin.py").write_text(
        "import numpy as np\n"
        "class Constant:\n"
        "    def fit(self, features, labels): self.class_count = len(set(labels))\n"
        "    def scores(self, features): return np.zeros((len(features), self.class_count))\n"
    )
    run_study(match_directory, classifier=f"{tmp_path}/plugin.py:Constant")
    with pytest.raises(FexframeError, match="--trust-code"):
        Pipeline.load(tmp_path / "out")
    pipeline = Pipeline.load(tmp_path / "out", trust_code=True)
    assert type(pipeline.main.method.classifier).__name__ == "Constant"


def test_example_configs_are_valid(pytestconfig):
    paths = sorted(pytestconfig.rootpath.glob("examples/expression*.toml"))
    assert len(paths) == 4
    assert all(len(load_study(path)[2]) > 2 for path in paths)

"""A user's study gets the framework's services, and a user's metric works in every study."""

import csv
import shutil
from pathlib import Path

import attrs
import pytest

import fexframe

EXAMPLES = Path(__file__).parents[2] / "examples"
DATASET = {"use": "people", "subjects": 4, "expressions": ["anger", "surprise"], "landmarks": True}
SMALL_DATASET = {**DATASET, "subjects": 2, "expressions": []}
BUNDLED_STUDIES = {
    "expression": {
        "evaluation": {"folds": 2, "repeats": 1},
        "figures": {"model": False, "lengths": []},
    },
    "recognition": {"simulation": {"expressions": []}},
    "landmarks": {"dataset": SMALL_DATASET},
    "matching": {"dataset": SMALL_DATASET},
}
STUDY_SOURCE = """
import attrs
from fexframe import BaseStudy, ScanError

@attrs.frozen(kw_only=True)
class Width(BaseStudy):
    scale: float = 1.0

    def measure(self, record, match, neutral):
        with open({log!r}, "a") as log:
            log.write(".")
        if record.id == "person001_anger4":
            raise ScanError("rejected")
        return {{"width": self.scale * neutral.vertices[:, 0].std()}}
"""


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_custom_study_is_swept_cached_and_compared(tmp_path):
    log_path, source_path = tmp_path / "calls", tmp_path / "width.py"
    source_path.write_text(STUDY_SOURCE.format(log=str(log_path)))
    sweep = {"scale": {"single": {}, "double": {"scale": 2}}}
    config = {"study": f"{source_path}:Width", "dataset": DATASET, "sweep": sweep}
    assert [workload.scans for workload in fexframe.dry_run(config)] == [12, 12]

    result = fexframe.run(config, tmp_path / "first")
    values = {(row.variant, row.metric): row.value for row in result.results}
    assert values["double", "width"] == pytest.approx(2 * values["single", "width"])
    assert values["single", "failed"] == pytest.approx(1 / 12)
    assert result.failures[0] == "single: person001_anger4: rejected"
    rows = read_rows(tmp_path / "first/tables/paired_differences.csv")
    differences = {row["metric"]: float(row["difference"]) for row in rows}
    assert differences == {"failed": 0, "width": pytest.approx(-values["single", "width"])}

    log_path.write_text("")
    rerun = fexframe.run(tmp_path / "first/resolved.toml", tmp_path / "second")
    assert rerun.results == result.results
    assert log_path.read_text() == ".."  # only the failures are computed again


def test_example_study_runs_from_another_directory(tmp_path):
    for name in ("drift.toml", "drift_study.py", "worst_subject.py"):
        shutil.copy(EXAMPLES / name, tmp_path)
    result = fexframe.run(
        tmp_path / "drift.toml", tmp_path / "out", overrides=["dataset.subjects=2"]
    )
    values = {(row.variant, row.metric): row.value for row in result.results}
    assert not result.failures
    assert 0 < values["flow", "error"] < values["flow", "worst_subject"] < values["tps", "error"]


@pytest.mark.parametrize("study", BUNDLED_STUDIES)
def test_configured_metric_appears_in_every_table(tmp_path, study):
    config = {
        "study": study,
        "dataset": DATASET,
        "metrics": [f"{EXAMPLES / 'worst_subject.py'}:WorstSubject"],
        "sweep": {"copy": {"first": {}, "second": {}}},
        **BUNDLED_STUDIES[study],
    }
    result = fexframe.run(config, tmp_path)
    assert not result.failures
    first, _ = (row for row in result.results if row.metric == "worst_subject")
    assert first.ci_low <= first.value <= first.ci_high
    summary = read_rows(tmp_path / "tables/summary.csv")[0]
    assert float(summary["worst_subject (95% CI high)"]) == first.ci_high
    assert "worst_subject" in [
        r["metric"] for r in read_rows(tmp_path / "tables/paired_differences.csv")
    ]
    if study == "recognition":
        assert "worst_subject" in read_rows(tmp_path / "breakdown.csv")[0]


def test_run_rejects_non_study_class(tmp_path):
    config = {"study": f"{EXAMPLES / 'worst_subject.py'}:WorstSubject"}
    with pytest.raises(fexframe.PluginError, match=r"must subclass fexframe\.BaseStudy"):
        fexframe.run(config, tmp_path)


@attrs.frozen(kw_only=True)
class NeutralDistance(fexframe.BaseStudy):
    def measure(self, record, match, neutral):
        return {"distance": abs(match.vertices - neutral.vertices).max()}


def test_measure_receives_neutral_of_same_visit():
    dataset = fexframe.create("dataset", "people", subjects=2, expressions=[], landmarks=True)
    records = [
        attrs.evolve(record, subject="patient", tags={"visit": visit})
        for record, visit in zip(dataset.records(), ("pre", "post"), strict=True)
    ]
    study = NeutralDistance(dataset=dataset, matcher=fexframe.create("matcher", "tps"))
    assert study.evaluate(records, fexframe.Runtime(1)).trials["distance"].tolist() == [0, 0]

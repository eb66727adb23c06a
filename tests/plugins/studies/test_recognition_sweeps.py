"""Recognition variants share cached work, fail separately, and are ranked and compared."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest

from fexframe import Cache, FexframeError, Runtime, run
from fexframe.recognition import BiometricSample
from fexframe.stats import METRICS, ScoreMatrix
from fexframe.workers import CRASH_REASON
from fexframe_plugins.studies.recognition.comparisons import select_pairs
from fexframe_plugins.studies.recognition.outputs import encode_metric_files
from fexframe_plugins.studies.recognition.report import build_result_sections
from fexframe_plugins.studies.recognition.results import CpuTimes, RecognitionResult
from fexframe_plugins.studies.recognition.splits import RecognitionSplit
from fexframe_plugins.studies.recognition.study import RecognitionStudy

DATASET = {"use": "people", "subjects": 3, "expressions": ["happiness"], "landmarks": True}
SCAN_SETTINGS = {"dataset": DATASET, "simulation": {"expressions": ["happiness"]}}
PLUGIN_SOURCE = """
import os

from fexframe import Needs, create


class RaisesError:
    needs = Needs(pictures=(create("renderer", "texture"),))

    def expressions(self):
        return ["happiness"]

    def raise_error(self, *_):
        raise RuntimeError("injected fault")

    fit = transform = scores = render = animate = match = locate = eyes = records = raise_error


class ReturnsNone(RaisesError):
    def return_none(self, *_):
        return None

    fit = transform = scores = render = animate = match = locate = eyes = records = return_none


class ExitsProcess:
    def exit_process(self, _):
        os._exit(1)

    locate = eyes = exit_process
"""


@pytest.fixture(scope="module")
def plugin_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "faulty.py"
    path.write_text(PLUGIN_SOURCE)
    return path


def run_sweep(settings, output_directory, **variants):
    study = {"study": "recognition", **settings, "sweep": {"method": variants}}
    return run(study, output_directory, runtime=Runtime(1))


def assert_failures_isolated(settings, directory, faulty_variants, reason):
    result = run_sweep(settings, directory / "sweep", **faulty_variants, valid={})
    baseline = run_sweep(settings, directory / "baseline", valid={})
    assert [row for row in result.results if row.variant.startswith("valid")] == baseline.results
    failed_rows = [row for row in result.results if not row.variant.startswith("valid")]
    assert {row.variant.partition(" ")[0] for row in failed_rows} == set(faulty_variants)
    assert all(row.value is None for row in failed_rows)
    assert not baseline.failures
    skip_notes = [note for note in result.notes if note.startswith("Not run")]
    for label, line in zip(faulty_variants, result.failures, strict=True):
        assert line.startswith(f"variant '{label}': ") and reason in line
        assert any(label in note and reason in note for note in skip_notes)


@pytest.mark.parametrize(
    ("name", "reason"), [("RaisesError", "injected fault"), ("ReturnsNone", "its contract")]
)
def test_sweep_isolates_faulty_components(tmp_path, plugin_path, name, reason):
    component = {"use": f"{plugin_path}:{name}"}
    variants = {
        **{kind: {kind: component} for kind in ("descriptor", "classifier", "matcher", "dataset")},
        "renderer": {"descriptor": {"use": "lbp", "image": component}},
        "animator": {"simulation": {"animator": component}},
    }
    assert_failures_isolated(SCAN_SETTINGS, tmp_path, variants, reason)
    faulty_pair = {kind: variants[kind] for kind in ("classifier", "renderer")}
    with pytest.raises(FexframeError, match=f"no variant could be run; .*{reason}"):
        run_sweep(SCAN_SETTINGS, tmp_path / "all_faulty", **faulty_pair)


@pytest.mark.parametrize(
    ("name", "reason"), [("RaisesError", "injected fault"), ("ExitsProcess", CRASH_REASON)]
)
def test_sweep_isolates_faulty_eye_finder(tmp_path, plugin_path, photo_table, name, reason):
    probe_path = shutil.copy(photo_table.with_name("person001_happiness.png"), tmp_path)
    settings = {"dataset": {"path": photo_table}, "probes": {"path": probe_path}}
    variants = {"eyes": {"eye_finder": f"{plugin_path}:{name}"}}
    assert_failures_isolated(settings, tmp_path, variants, reason)


def test_cached_run_keeps_cpu_times_and_computes_nothing(tmp_path, photo_table):
    study = {"study": "recognition", "dataset": {"path": str(photo_table)}}
    first_directory, second_directory = tmp_path / "first", tmp_path / "second"
    run(study, first_directory, runtime=Runtime(1))
    script = (
        f"import sys, fexframe; fexframe.run({study!r}, {str(second_directory)!r});"
        "print(*sorted({'matplotlib', 'numba', 'scipy.special'} & set(sys.modules)))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    for name in ("report.html", "results.csv", "differences.csv", "figures/roc.svg"):
        assert (second_directory / name).read_bytes() == (first_directory / name).read_bytes()
    (row,) = csv.DictReader((second_directory / "tables/summary.csv").read_text().splitlines())
    assert float(row["CPU s, preprocessing"]) + float(row["CPU s, scoring"]) > 0
    assert "CPU" not in (second_directory / "results.csv").read_text()


@pytest.mark.parametrize(
    "changed_settings",
    [
        {"relative": True},
        {"descriptor": {"radius": 1}},
        {"classifier": {"distance": "cosine"}},
        {"fuse": [{"descriptor": {"radius": 1}}]},
        {"far": 0.5},
        {"breakdown": ["subject"]},
        {"probes": {"where": {"subject": ["person001", "person002"]}}},
    ],
)
def test_changed_setting_invalidates_cached_result(tmp_path, photo_table, changed_settings):
    study = {"study": "recognition", "dataset": {"path": photo_table}}
    run(study, tmp_path, runtime=Runtime(1))
    cached_result, uncached_result = (
        run(study | changed_settings, tmp_path, runtime=Runtime(1, cache))
        for cache in (Cache(), Cache(None))
    )
    assert (
        cached_result.results == uncached_result.results
        and cached_result.files == uncached_result.files
    )
    assert (
        cached_result.sections[0].blocks[0].rows[0][-1]
        == uncached_result.sections[0].blocks[0].rows[0][-1]
    )


def build_results(**genuine_means):
    samples = [BiometricSample(f"{index:02}", f"{index % 30:02}") for index in range(120)]
    true_indices = np.arange(120) % 30
    noise = np.random.default_rng(0).normal(size=(120, 30))
    return [
        RecognitionResult(
            label,
            RecognitionSplit(samples[:30], samples),
            matrices={"original": ScoreMatrix(scores, true_indices, 0.01)},
            cpu_times={"original": CpuTimes(1.5, 0.25)},
        )
        for label, mean in genuine_means.items()
        for scores in [noise + mean * np.eye(30)[true_indices]]
    ]


def test_report_ranks_variants_and_corrects_p_values():
    results = build_results(weak=1.0, best=3.0, same=1.0)
    trials = dict(item for result in results for item in result.build_trials().items())
    scoreboard = RecognitionStudy.build_scoreboard([], trials)
    comparisons = scoreboard.compare_variants(select_pairs(results))
    sections = build_result_sections(results, scoreboard, comparisons, [])
    summary, differences = (section.blocks[0] for section in sections[:2])
    assert [(row[0], row[1][:4]) for row in summary.rows] == [(1, "best"), (2, "weak"), (2, "same")]
    assert list(map(str, summary.rows[0][6:8])) == ["1.50", "0.25"]
    ascending_conclusions = ["first is lower", "not shown to differ", "first is higher"]
    assert [row[-1] for row in differences.rows] == ascending_conclusions + ascending_conclusions[
        ::-1
    ] + 2 * ascending_conclusions

    content = encode_metric_files(results, METRICS, comparisons, [])["differences.csv"]
    p_values = [float(row["p_holm"]) for row in csv.DictReader(content.decode().splitlines())]
    uncorrected_comparisons = scoreboard.compare_variants([("weak / original", "best / original")])
    expected = [3 * comparison.p for comparison in uncorrected_comparisons] + [1] * 4
    assert p_values[:8] == pytest.approx(expected, rel=1e-3, abs=1e-6)

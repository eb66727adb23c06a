import shutil
from pathlib import Path

import attrs
import numpy as np
import pytest

from fexframe import ConfigError, FexframeError, Runtime, register, run
from fexframe.io.tables import read_table
from fexframe.recognition import BiometricSample
from fexframe.recognition.scoring import FittedDescriptor
from fexframe.stats import ScoreMatrix
from fexframe.studies.head_quality import HeadQuality
from fexframe.studies.runner import load_study
from fexframe_plugins.studies.recognition.results import RecognitionResult
from fexframe_plugins.studies.recognition.splits import RecognitionSplit

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "examples"
DATASET_OVERRIDE = 'dataset={use="people", subjects=3, expressions=["happiness"], landmarks=true}'
OVERRIDES = DATASET_OVERRIDE, 'simulation.expressions=["happiness", "broad_smile"]'


def run_study(study, output_directory, *overrides):
    """Run an example file or a table. Return the result, and its values by variant and metric."""
    study = (
        EXAMPLE_DIRECTORY / study if isinstance(study, str) else {"study": "recognition", **study}
    )
    result = run(study, output_directory, overrides=overrides, runtime=Runtime(1))
    return result, {(row.variant, row.metric): row.value for row in result.results}


@pytest.mark.parametrize("name", ["recognition", "recognition_frgc", "recognition_bosphorus"])
def test_load_study_accepts_paper_examples(name):
    variants = load_study(EXAMPLE_DIRECTORY / f"{name}.toml")[2]
    assert {label.partition(" ")[0] for label in variants} == {"pca", "lda", "lbp"}


def test_simulation_improves_d_prime_in_2d_and_3d(tmp_path):
    result, values = run_study("lbp_2d_vs_3d.toml", tmp_path, *OVERRIDES)
    assert not result.failures and any("synthetic" in note for note in result.notes)
    assert any("6 impostor pairs are too few" in note for note in result.notes)
    for name in ("lbp-2d", "lbp-3d", "mesh-lbp", "fused"):
        assert values[f"{name} / simulated", "rank_1"] == 1
    gains = [
        row.parse_number("difference")
        for row in read_table(tmp_path / "differences.csv")
        if row["metric"] == "d_prime"
        and row["second"] == row["first"].replace("simulated", "original")
    ]
    assert len(gains) == 5 and np.mean(gains) > 0
    rows = read_table(tmp_path / "scores/02_lbp-2d_simulated.csv")
    scores = [[row.parse_number(f"person00{number}") for number in (1, 2, 3)] for row in rows]
    d_prime = ScoreMatrix(np.array(scores), np.arange(3)).compute_metrics()[3]
    assert d_prime == pytest.approx(values["lbp-2d / simulated", "d_prime"])
    assert (tmp_path / "figures/roc.svg").exists() and (tmp_path / "figures/cmc.svg").exists()


def test_3d_descriptor_is_skipped_for_photo_probes(tmp_path, photo_table):
    overrides = *OVERRIDES, f"probes.path={photo_table}"
    result, values = run_study("lbp_2d_vs_3d.toml", tmp_path, *overrides)
    assert values["lbp-2d / simulated", "rank_1"] == 1
    assert values["lbp-3d / original", "eer"] is None
    assert any("requires 3D scans" in note for note in result.notes)
    assert "Probes of non-enrolled subjects were omitted: 2." in result.notes
    assert {row["value"] for row in read_table(tmp_path / "breakdown.csv")} == {"happiness"}


def test_fused_methods_use_separate_backgrounds(tmp_path, photo_table, monkeypatch, no_workers):
    background_sizes, fit_descriptor = {}, FittedDescriptor.fit

    def record_background_size(method, background, gallery):
        background_sizes[type(method.descriptor)] = len(background)
        return fit_descriptor(method, background, gallery)

    monkeypatch.setattr(FittedDescriptor, "fit", record_background_size)
    study = {"background": {"path": photo_table}, "fuse": [{"descriptor": "lbp-3d"}]}
    result, _ = run_study(study, tmp_path, DATASET_OVERRIDE, "simulation.expressions=[]")
    assert list(background_sizes.values()) == [8, 3]
    assert [note for note in result.notes if "fitted" in note] == [
        "The background set contains no 3D scans, so 'lbp-3d' was fitted on the original gallery."
    ]
    assert "was fitted on the original gallery" in (tmp_path / "report.html").read_text()


@attrs.frozen
class FixedEyes:
    coordinates: tuple[float, ...]

    def locate(self, mesh):
        raise AssertionError("only eyes() may be called")

    def eyes(self, photo):
        return np.reshape(self.coordinates, (-1, 2))


def test_eye_finder_is_in_cache_key_and_validated(tmp_path, photo_table, isolated_registry):
    register("landmarker", "fixed-eyes", FixedEyes)
    probe_directory = shutil.copytree(
        photo_table.parent, tmp_path / "in", ignore=shutil.ignore_patterns("*.csv")
    )

    def compute_d_prime(*coordinates):
        study = {"dataset": {"path": photo_table}, "probes": {"path": probe_directory}}
        study["eye_finder"] = {"use": "fixed-eyes", "coordinates": coordinates}
        return run_study(study, tmp_path / "out")[1]["original", "d_prime"]

    assert compute_d_prime(70, 90, 130, 90) != compute_d_prime(10, 20, 50, 20)
    for invalid_coordinates in ((130, 90, 70, 90), (70, 90), (70, np.nan, 130, 90)):
        with pytest.raises(FexframeError, match=r":FixedEyes' violated its contract: eyes"):
            compute_d_prime(*invalid_coordinates)


def test_photo_gallery_is_not_simulated(tmp_path, photo_table):
    overrides = f"dataset.path={photo_table}", f"probes.path={photo_table}"
    result, values = run_study("recognition.toml", tmp_path, *overrides)
    assert values["lbp / automatic / original", "rank_1"] == 1
    assert not any("simulated" in variant for variant, _ in values)
    assert values["lda / automatic / original", "rank_1"] is None
    assert any(note.startswith("Not run: lda") and "LDA" in note for note in result.notes)
    assert "Not run: lda" in (tmp_path / "report.html").read_text()
    assert "Probes that duplicate an enrolled sample were omitted: 4." in result.notes


def test_background_excludes_probes(tmp_path, photo_table):
    study = {"dataset": {"path": photo_table}, "background": {"path": photo_table}}
    result, _ = run_study(study, tmp_path)
    assert "Probes were removed from the background set: 4." in result.notes
    rows = read_table(tmp_path / "splits.csv")
    background_ids = [row["id"] for row in rows if row["role"] == "background"]
    assert len(background_ids) == 4 and all("neutral" in name for name in background_ids)
    with pytest.raises(FexframeError, match="only probes"):
        run_study(study, tmp_path, "background.where.expression=happiness")


def test_failed_probe_counts_as_error(tmp_path, photo_table):
    directory = shutil.copytree(photo_table.parent, tmp_path / "photos")
    (directory / "person002_happiness.png").write_text("not an image")
    result, values = run_study({"dataset": {"path": directory}}, tmp_path / "out")
    assert values["original", "rank_1"] == 0.75
    assert [line.partition(":")[0] for line in result.failures] == ["person002_happiness.png"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("breakdown=expresion", "did you mean 'expression'"),
        ("probes.where.expression=hapiness", "did you mean 'happiness'"),
        ("eye_finder=profile", "a landmarker that reads photographs, not 'profile'"),
        ("dataset.landmarks=points.csv", "contains photographs, but the dataset options are for"),
        ("simulation.expressions=smile", "no expression 'smile'"),
        ("simulation.poses=[[70, 0]]", r"poses must be within 60 degrees, not \[70.0, 0.0\]"),
    ],
)
def test_run_rejects_invalid_setting(tmp_path, photo_table, override, message):
    with pytest.raises(ConfigError, match=message):
        run_study({"dataset": {"path": photo_table}}, tmp_path, override)


def test_gains_omit_subjects_without_errors():
    true_indices = np.repeat(np.arange(4), 2)

    def build_matrix(correct_mask):
        predicted_indices = np.where(correct_mask, true_indices, (true_indices + 1) % 4)
        return ScoreMatrix(np.eye(4)[predicted_indices], true_indices)

    distances = {"a": 7, "b": 1, "c": 2, "d": 3}
    result = RecognitionResult(
        "lbp",
        RecognitionSplit([BiometricSample(name, name) for name in distances]),
        head_qualities={name: HeadQuality(value, 9 - value) for name, value in distances.items()},
        matrices={
            "original": build_matrix([1, 1, 0, 0, 0, 0, 0, 0]),
            "simulated": build_matrix([1, 1, 1, 1, 1, 0, 0, 0]),
        },
    )
    assert [gain.subject for gain in result.gains] == ["b", "c", "d"]
    assert result.correlate_gains("icp_mm") == pytest.approx(-1)
    assert result.correlate_gains("lbp_chi_square") == pytest.approx(1)

from pathlib import Path

import attrs
import numpy as np
import pytest

from fexframe import LANDMARKS, Cache, ConfigError, Mesh, Record, Runtime, ScanError, create, run
from fexframe.imaging.portraits import compute_eye_centres
from fexframe.io.tables import read_table
from fexframe_plugins.studies.landmarks.study import LandmarkStudy

EXAMPLE_PATH = Path(__file__).parents[3] / "examples/landmarks.toml"

pytestmark = pytest.mark.usefixtures("no_workers")


@attrs.frozen(eq=False)
class InMemoryScan:
    stored_mesh: Mesh
    stored_landmarks: dict

    def mesh(self):
        return self.stored_mesh

    def landmarks(self):
        return self.stored_landmarks

    def digest(self):
        return str(self.stored_mesh.vertices.sum())


@attrs.frozen
class InMemoryDataset:
    scans: list

    def records(self):
        scans = enumerate(self.scans)
        return [Record(f"scan{index}", scan, f"subject{index}") for index, scan in scans]


@pytest.fixture(scope="module")
def scans():
    """Return three synthetic scans, in metres."""
    dataset = create("dataset", "people", subjects=3, expressions=[], landmarks=True)
    pairs = [(record.scan.mesh(), record.scan.landmarks()) for record in dataset.records()]
    return [
        InMemoryScan(
            mesh.moved(mesh.vertices / 1000),
            {name: point / 1000 for name, point in landmarks.items()},
        )
        for mesh, landmarks in pairs
    ]


def create_oracle(scans, nose_error=0.0, failing_index=None):
    """Return an exact landmarker, except for `nose_error` pupil distances at the nose tip."""

    class OracleLandmarker:
        def locate(self, mesh):
            index = [scan.mesh() for scan in scans].index(mesh)
            if index == failing_index:
                raise ScanError("injected fault")
            landmarks = scans[index].landmarks()
            pupil_vector = np.subtract(*compute_eye_centres(landmarks))
            return landmarks | {"nose_tip": landmarks["nose_tip"] + nose_error * pupil_vector}

    return OracleLandmarker()


def run_study(scans, **landmarkers):
    variants = {
        label: LandmarkStudy(dataset=InMemoryDataset(scans), landmarker=landmarker)
        for label, landmarker in landmarkers.items()
    }
    result = LandmarkStudy.run_variants(variants, Runtime(cache=Cache(None)))
    return result, {(row.variant, row.metric): row.value for row in result.results}


def test_metrics_use_pupil_distance_and_millimetres(scans):
    _, values = run_study(scans, near=create_oracle(scans, 0.09), far=create_oracle(scans, 0.11))
    assert values["near", "within_10"] == 1
    assert values["near", "within_5"] == pytest.approx(16 / 17)
    assert values["far", "within_10"] == pytest.approx(16 / 17)
    assert (values["far", "within_10.nose_tip"], values["far", "within_10.nose_base"]) == (0, 1)
    assert values["far", "mean_mm"] == pytest.approx(0.11 * 63 / 17, rel=0.15)


def test_landmarker_failure_counts_against_every_landmark(scans):
    result, values = run_study(scans, faulty=create_oracle(scans, failing_index=1))
    assert values["faulty", "within_10"] == pytest.approx(2 / 3)
    assert values["faulty", "failed"] == pytest.approx(1 / 3)
    assert result.failures == ["faulty: scan1: injected fault"]


def test_study_scores_partial_references_and_omits_invalid_ones(scans):
    partial_landmarks = {name: scans[0].landmarks()[name] for name in LANDMARKS[8:13]}
    shifted_landmarks = {name: point + 0.2 for name, point in scans[2].landmarks().items()}
    edited_scans = [
        InMemoryScan(scans[0].mesh(), partial_landmarks),
        scans[1],
        InMemoryScan(scans[2].mesh(), shifted_landmarks),
    ]
    result, values = run_study(edited_scans, far=create_oracle(scans, 0.2))
    assert values["far", "within_10"] == pytest.approx((4 + 16) / (5 + 17))
    assert "scan2" in result.failures[0]
    assert any("invalid" in note for note in result.notes)


def test_study_rejects_dataset_without_references(tmp_path):
    with pytest.raises(ConfigError, match="requires reference landmarks"):
        run(EXAMPLE_PATH, tmp_path, overrides=["dataset.landmarks=false"])


def test_example_is_reproduced_from_cache(tmp_path):
    runtime = Runtime(cache=Cache(tmp_path / "cache"))
    options = {"overrides": ["dataset.subjects=2"], "runtime": runtime}
    result = run(EXAMPLE_PATH, tmp_path / "first", **options)
    assert runtime.cache.usage()[0] == 9  # four detections, their landmarks and the chart
    assert run(EXAMPLE_PATH, tmp_path / "second", **options).results == result.results
    page = (tmp_path / "first/report.html").read_text()
    assert page == (tmp_path / "second/report.html").read_text()
    assert "synthetic" in page and "data:image/jpeg" not in page and "difference" in page
    error_rows = [row for row in result.results if row.metric == "mean_mm"]
    assert [row.variant for row in error_rows] == ["cascade", "profile"]
    # An error of zero would mean that the reference landmarks had leaked.
    assert all(0.3 < row.ci_low <= row.value <= row.ci_high < 3 for row in error_rows)
    worst_rows = read_table(tmp_path / "first/tables/worst_scans_cascade.csv")
    assert [row["landmark"] in LANDMARKS for row in worst_rows] == [True, True]

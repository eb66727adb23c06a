import csv
import re

import attrs
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import fexframe
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity
from fexframe.io.landmarks import read_landmark_table
from fexframe.io.meshes import ScanFile

SINGLE_WORKER = fexframe.Runtime(jobs=1)


@pytest.fixture(scope="module")
def records_by_id():
    dataset = fexframe.create("dataset", "people", subjects=2, expressions=["happiness"])
    return {f"{record.subject}_{record.expression}": record for record in dataset.records()}


@pytest.fixture(scope="module")
def scan_directory(records_by_id, tmp_path_factory):
    """Return a directory with one subdirectory of scans for each of two subjects."""
    root = tmp_path_factory.mktemp("scans")
    for name, record in records_by_id.items():
        fexframe.write_mesh(root / record.subject / f"{name}.ply", record.scan.mesh())
    return root


def read_vertices(path):
    return fexframe.read_mesh(path).vertices


def test_match_writes_meshes_in_scan_frame(run_cli, scan_directory, records_by_id, tmp_path):
    assert run_cli("match", scan_directory, "-o", tmp_path, "--textures", "-j", 1)[0] == 0
    rows = csv.DictReader((tmp_path / "matches.csv").read_text("utf-8-sig").splitlines())
    statuses = {row["id"]: row["status"] for row in rows}
    assert statuses == dict.fromkeys(records_by_id, "ok")
    for name, record in records_by_id.items():
        mesh = fexframe.read_mesh(tmp_path / f"{name}.ply")
        np.testing.assert_array_equal(mesh.triangles, fexframe.load_template().triangles)
        assert np.median(lengths(mesh.vertices - record.scan.truth().vertices)) < 2.5
        assert mesh.textures
    assert "Matched textures" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("scale", [1e-3, 1 / 25.4, 1 / 260])
def test_match_is_invariant_to_pose_unit_and_winding(
    scan_directory, records_by_id, tmp_path, scale
):
    transform = Similarity(
        Rotation.from_rotvec([2, -1, 0.5]).as_matrix(), np.array([3.0, 1, 9]), scale
    )
    names = [name for name in records_by_id if name.startswith("person001")]
    for name in names:
        mesh = transform.transform_mesh(records_by_id[name].scan.mesh()).reversed()
        fexframe.write_mesh(tmp_path / "scans/person001" / f"{name}.ply", mesh)
    fexframe.match(scan_directory, tmp_path / "original", runtime=SINGLE_WORKER)
    results = fexframe.match(tmp_path / "scans", tmp_path / "moved", runtime=SINGLE_WORKER)
    assert [result.status for result in results] == ["ok", "ok"]
    for name in names:
        restored_vertices = transform.invert()(read_vertices(tmp_path / "moved" / f"{name}.ply"))
        assert (
            np.median(
                lengths(restored_vertices - read_vertices(tmp_path / "original" / f"{name}.ply"))
            )
            < 0.8
        )


def test_match_fails_sphere_and_flags_neutral_of_other_subject(records_by_id, tmp_path):
    sphere = trimesh.creation.icosphere(4, 90)
    fexframe.write_mesh(tmp_path / "sphere.ply", fexframe.Mesh(sphere.vertices, sphere.faces))
    records = [
        records_by_id["person001_neutral"],
        attrs.evolve(records_by_id["person002_happiness"], id="mislabelled", subject="person001"),
        fexframe.Record("sphere", ScanFile(tmp_path / "sphere.ply"), "sphere"),
    ]
    mislabelled, neutral, sphere = fexframe.match(records, tmp_path / "out", runtime=SINGLE_WORKER)
    assert (sphere.status, sphere.path, neutral.status) == ("failed", None, "ok")
    assert "no face" in sphere.reason
    assert mislabelled.status == "suspect"
    assert "different subject" in mislabelled.reason


def test_report_lists_failures_first_and_keeps_textures_with_untextured_scan(
    records_by_id, tmp_path
):
    expression_record = records_by_id["person001_happiness"]
    mesh = expression_record.scan.mesh()
    fexframe.write_mesh(tmp_path / "untextured.ply", fexframe.Mesh(mesh.vertices, mesh.triangles))
    (tmp_path / "empty.ply").touch()
    irregular_records = [
        attrs.evolve(expression_record, id=name, scan=ScanFile(tmp_path / f"{name}.ply"))
        for name in ("untextured", "empty")
    ]
    fexframe.match(
        [records_by_id["person001_neutral"], expression_record, *irregular_records],
        tmp_path / "out",
        runtime=SINGLE_WORKER,
    )
    page = (tmp_path / "out/report.html").read_text()
    assert page.index(">empty<") < page.index("<img")
    assert "Matched textures" in page


def test_match_accepts_subject_without_neutral(records_by_id, tmp_path):
    record = records_by_id["person001_happiness"]
    (result,) = fexframe.match([record], tmp_path, runtime=SINGLE_WORKER)
    assert result.status == "ok"
    assert np.median(lengths(read_vertices(result.path) - record.scan.truth().vertices)) < 3.5


def test_landmarks_output_is_valid_match_input(run_cli, scan_directory, records_by_id, tmp_path):
    points = tmp_path / "points.csv"
    assert run_cli("landmarks", scan_directory, "-o", points, "-j", 1)[0] == 0
    landmarks = read_landmark_table(points)
    assert {
        name: tuple(points_by_name) for name, points_by_name in landmarks.items()
    } == dict.fromkeys(records_by_id, fexframe.LANDMARKS)
    assert (
        run_cli("match", scan_directory, "-o", tmp_path / "out", "--landmarks", points, "-j", 1)[0]
        == 0
    )


def test_template_build_writes_usable_average(run_cli, scan_directory, records_by_id, tmp_path):
    path = tmp_path / "average.npz"
    status, output, _ = run_cli("template", "build", scan_directory, "-o", path, "-j", 1)
    assert (status, "2 subjects" in output) == (0, True)

    def measure_eye_distance(shape):
        points = fexframe.load_template().feature_points
        return np.linalg.norm(shape[points["3.7"]] - shape[points["3.12"]])

    eye_distances = [
        measure_eye_distance(record.scan.truth().vertices)
        for record in records_by_id.values()
        if record.is_neutral
    ]
    assert measure_eye_distance(fexframe.load_template(path).vertices) == pytest.approx(
        np.mean(eye_distances), abs=2
    )
    assert (
        run_cli("match", scan_directory, "-o", tmp_path / "out", "--template", path, "-j", 1)[0]
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--matcher", "flwo"], "did you mean 'flow'?"),
        (["--set", "matcher.resolutoin=768"], "did you mean 'resolution'?"),
        (["--template", "absent.obj"], "absent.obj"),
        (["--jobs", "0"], "1 or more"),
    ],
)
def test_match_reports_invalid_argument_in_one_line(
    run_cli, scan_directory, tmp_path, arguments, cause
):
    status, _, errors = run_cli("match", scan_directory, "-o", tmp_path / "out", *arguments)
    errors = re.sub(r"\A4 scans\n(  .*\n)+", "", errors)  # the summary of labels
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors

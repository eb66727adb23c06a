import shutil

import numpy as np
import pytest

from fexframe import (
    FexframeError,
    Mesh,
    Runtime,
    create,
    inspect_scans,
    load_template,
    save_template,
    write_mesh,
)
from fexframe.io.images import read_image
from fexframe.io.landmarks import write_landmarks
from fexframe.io.tables import read_table


@pytest.fixture
def manifest(tmp_path):
    """Return a manifest of a valid scan in metres, its duplicate, and three invalid scans."""
    face = load_template().face
    write_mesh(tmp_path / "valid.ply", face.mesh.moved(face.mesh.vertices / 1000))
    shutil.copy(tmp_path / "valid.ply", tmp_path / "copy.ply")
    write_mesh(tmp_path / "shifted.ply", face.mesh)
    write_mesh(tmp_path / "noface.ply", Mesh(100 * np.eye(3), [[0, 1, 2]]))
    scaled = {name: point / 1000 for name, point in face.landmarks.items()}
    shifted = {name: point + 40 for name, point in face.landmarks.items()}
    write_landmarks(tmp_path / "points.csv", {"valid": scaled, "copy": scaled, "shifted": shifted})
    rows = "valid.ply,=ann,\ncopy.ply,<script>,Sad\nshifted.ply,c,\nnoface.ply,d,\nmissing.ply,e,\n"
    (tmp_path / "manifest.csv").write_text(f"path,subject,expression\n{rows}")
    return tmp_path / "manifest.csv"


def test_inspect_scans_reports_properties_and_failures(manifest, tmp_path):
    output_directory, dataset = tmp_path / "out", {"landmarks": tmp_path / "points.csv"}
    result = inspect_scans(manifest, output_directory, runtime=Runtime(1), dataset=dataset)
    scans = {scan.record.id: scan for scan in result.scans}
    assert [key for key, scan in scans.items() if scan.failure] == ["missing", "noface", "shifted"]
    valid_scan = scans["valid"]
    assert (valid_scan.unit, valid_scan.landmark_count, valid_scan.colour) == ("m", 17, "none")
    assert dict(result.format_statistics())["expressions"] == "neutral (4), sadness (1)"
    assert "leak across folds: copy, valid" in result.notes[0] and "<script>" in result.notes[1]
    page = (output_directory / "report.html").read_text()
    assert "&lt;script&gt;" in page and "do not lie on the scan" in page
    table_path = output_directory / "inspection.csv"
    assert ",'=ann," in table_path.read_text()
    sheet = read_image(output_directory / "figures/contact_sheet.png")
    assert sheet.shape[1] == 4 * 160 and all(tile.std() > 10 for tile in np.hsplit(sheet, 4))
    with pytest.raises(FexframeError, match="would replace the input"):
        inspect_scans(table_path, output_directory)
    with pytest.raises(FexframeError, match="would replace the input"):
        inspect_scans(manifest, output_directory, dataset={"labels": table_path})


def test_inspection_table_loads_as_same_dataset(tmp_path):
    text = "path,subject,expression,intensity,photo,data\nx/a.ply,007,Sad,2.5,a.jpg,synthetic\n"
    (tmp_path / "scans.csv").write_text(text)
    inspect_scans(str(tmp_path / "scans.csv"), str(tmp_path / "out"), runtime=Runtime(1))
    (record,) = create("dataset", "scans", path=tmp_path / "out/inspection.csv").records()
    assert (record.subject, record.expression, record.intensity) == ("007", "sadness", 2.5)
    assert (record.scan.path, record.photo) == (tmp_path / "x/a.ply", tmp_path / "a.jpg")
    assert record.tags["data"] == "synthetic"


def test_inspect_scans_accepts_scans_without_files(tmp_path):
    dataset = create("dataset", "people", subjects=1, expressions=[])
    result = inspect_scans(dataset, tmp_path, pictures=0, runtime=Runtime(1))
    assert not result.problems and read_table(tmp_path / "inspection.csv")[0]["path"] == ""


def test_inspect_scans_reports_failed_match_despite_stale_mesh(tmp_path):
    (tmp_path / "matches.csv").write_text("id,status,subject\na,ok,s\nb,failed,t\n")
    save_template(load_template(), tmp_path / "template.npz")
    for name in ("a.ply", "b.ply"):
        write_mesh(tmp_path / name, load_template().face.mesh)
    result = inspect_scans(tmp_path, pictures=0, runtime=Runtime(1))
    assert result.problems == ["b: the match failed (no mesh)"]


def test_inspect_command_prints_problems_and_exits_with_1(manifest, tmp_path, run_cli):
    options = "-o", tmp_path / "out", "--pictures", 0, "-j", 1
    status, stdout, stderr = run_cli("inspect", manifest.parent, *options)
    assert status == 1 and "missing.ply does not exist" in stderr and "people" in stdout

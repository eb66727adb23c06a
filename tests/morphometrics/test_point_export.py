import numpy as np
import pytest

from fexframe import FexframeError, export, load_template, save_template, write_mesh
from fexframe.data import stack_landmarks
from fexframe.io.landmarks import read_landmark_table
from fexframe.io.tables import read_table


@pytest.fixture
def face():
    return load_template().face


@pytest.fixture
def match_directory(tmp_path, face):
    save_template(load_template(), tmp_path / "template.npz")
    table = "id,status,subject,expression\na,ok,s,anger\nb,failed,s,\nc,ok,t,\n"
    (tmp_path / "matches.csv").write_text(table)
    write_mesh(tmp_path / "a.ply", face.mesh.moved(face.mesh.vertices / 1000 + 5))
    write_mesh(tmp_path / "c.ply", face.mesh)
    return tmp_path


def test_export_omits_stale_mesh_of_failed_match(match_directory, face):
    write_mesh(match_directory / "b.ply", face.mesh)
    result = export(match_directory, match_directory / "out.tps")
    assert result.ids == ["a", "c"]
    assert result.notes[0] == "1 of 3 matches are marked failed, and are omitted."


@pytest.mark.parametrize("suffix", [".tps", ".csv"])
def test_export_writes_landmarks_and_shapes_in_scan_frame(match_directory, face, suffix, run_cli):
    output_path = match_directory / f"out{suffix}"
    assert run_cli("export", match_directory, "-o", output_path, "--own-units")[0] == 0
    faces = read_landmark_table(output_path)
    assert list(faces) == ["a", "c"]
    expected = stack_landmarks(face.landmarks) / 1000 + 5
    np.testing.assert_allclose(stack_landmarks(faces["a"]), expected, atol=1e-3)
    assert export(match_directory, output_path, shapes=True, own_units=True).ids == ["a", "c"]
    shape = list(read_landmark_table(output_path)["a"].values())
    np.testing.assert_allclose(shape, face.mesh.vertices / 1000 + 5, atol=1e-9)
    if suffix == ".csv":
        assert read_table(output_path, ["id"])[0]["expression"] == "anger"


def test_export_converts_landmark_file(tmp_path):
    (tmp_path / "ann.csv").write_text("name,x,y,z\nright_eye_top,1,2,3.5\n")
    export(tmp_path / "ann.csv", tmp_path / "a.tps")
    lines = (tmp_path / "a.tps").read_text().splitlines()
    assert lines[:3] + lines[-2:-1] == ["LM3=17", "NA NA NA", "1 2 3.5", "ID=ann"]


def test_export_refuses_to_replace_input(match_directory):
    with pytest.raises(FexframeError, match="would replace the input"):
        export(match_directory, match_directory / "matches.csv")
    manifest = match_directory / "Manifest.csv"
    manifest.write_text("path\na.ply\n")
    with pytest.raises(FexframeError, match="would replace the input"):
        export(match_directory, manifest, shapes=True)


def test_export_rejects_mesh_with_other_topology(match_directory, face):
    write_mesh(match_directory / "c.ply", face.mesh.keeping(np.arange(100)))
    with pytest.raises(FexframeError, match="c is not in correspondence"):
        export(match_directory, match_directory / "out.tps", shapes=True)
    assert not (match_directory / "out.tps").exists()

"""Invalid scans, untrusted names, input protection, and meshes already in correspondence."""

import csv
import re
import shutil

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.data import Mesh
from fexframe.errors import FexframeError
from fexframe.io.tables import write_table


def list_records(project):
    return fexframe.create("dataset", "scans", path=project.scans).records()


def test_match_reports_invalid_scans_and_writes_others(project, run_cli, expected_match_files):
    content = (project.scans / "ann_neutral.ply").read_bytes()
    (project.scans / "empty.ply").touch()
    (project.scans / "truncated.ply").write_bytes(content[: len(content) // 2])
    (project.scans / "infinite.obj").write_text("v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    invalid_names = ("empty.ply", "truncated.ply", "infinite.obj", "missing.ply")
    with (project.scans / "manifest.csv").open("a") as manifest:
        manifest.writelines(f"a_{name[:-4]},{name},ann,neutral,\n" for name in invalid_names)
    status, output, errors = run_cli(*project.build_arguments())
    assert (status, errors.count("failed: ")) == (1, 4)
    assert "4 ok, 0 suspect, 4 failed" in output
    files = project.read_files()
    rows = list(csv.DictReader(files["matches.csv"].decode().splitlines()))
    assert len({row["reason"] for row in rows if row["status"] == "failed"}) == 4
    assert "Error" not in errors
    assert {name: content for name, content in files.items() if name.endswith(".ply")} == {
        name: content for name, content in expected_match_files.items() if name.endswith(".ply")
    }


def test_match_removes_old_mesh_of_failed_scan(project):
    project.match_scans()
    (project.scans / "ann_anger.ply").write_text("not a mesh")
    project.match_scans()
    assert "ann_anger.ply" not in project.read_files()


@pytest.mark.parametrize("argument", ["--set=matcher.ofset=1", "--jobs=0", "--template=absent.npz"])
def test_match_exits_with_2_on_invalid_option(project, run_cli, argument):
    status, _, errors = run_cli(*project.build_arguments(), argument)
    errors = re.sub(r"\A4 scans\n(  .*\n)+", "", errors)  # the summary of labels
    assert (status, errors.count("\n"), errors[:6]) == (2, 1, "error:")
    assert not (project.root / "out").exists()


def test_match_refuses_to_replace_inputs(project):
    original_files = project.read_files("scans")
    (project.root / "link").symlink_to(project.scans)
    for out in ("scans", "link"):
        with pytest.raises(FexframeError, match="would replace the input"):
            project.match_scans(out)
    assert project.read_files("scans") == original_files
    fexframe.save_template(fexframe.load_template(), project.root / "out/template.npz")
    with pytest.raises(FexframeError, match="would replace the input"):
        project.match_scans(template=project.root / "out/template.npz", subdivisions=1)


def test_match_refuses_output_directory_with_scans(project):
    scan = project.root / "objs/ann/neutral.obj"
    fexframe.write_mesh(scan, fexframe.load_template().face.mesh)
    for out in ("objs", "objs/ann"):
        with pytest.raises(FexframeError, match="contains the scan"):
            project.match_scans(out, project.root / "objs")


def test_match_escapes_names_and_confines_paths(project):
    first, second = list_records(project)[1::2]
    renamed_records = [
        attrs.evolve(first, id="../../escaped", subject="=1+1"),
        attrs.evolve(second, id="<script>alert(1)</script>", subject="@SUM(A1)"),
    ]
    results = project.match_scans("nested/inner/out", renamed_records, textures=True)
    assert {result.path.parent for result in results.values()} == {
        project.root / "nested/inner/out"
    }
    assert all(name.startswith("inner/out/") for name in project.read_files("nested"))
    files = project.read_files("nested/inner/out")
    assert b"<script>alert" not in files["report.html"]
    assert b"&lt;script&gt;alert" in files["report.html"]
    assert b",'=1+1," in files["matches.csv"]
    assert b",'@SUM" in files["matches.csv"]


@pytest.mark.parametrize("ids", [("a/b", "a_b"), ("Ann", "ann")])
def test_match_rejects_ids_with_same_file_name(project, ids):
    renamed_records = [
        attrs.evolve(record, id=name)
        for record, name in zip(list_records(project), ids, strict=False)
    ]
    with pytest.raises(FexframeError, match="not unique"):
        project.match_scans(scans=renamed_records)


def test_match_flags_duplicate_scan_across_subjects(project):
    shutil.copy(project.scans / "ann_anger.ply", project.scans / "copy.ply")
    with (project.scans / "manifest.csv").open("a") as manifest:
        manifest.write("copy,copy.ply,bob,fear,ann_anger.csv\n")
    suspects = {
        name: result.reason
        for name, result in project.match_scans().items()
        if result.status == "suspect"
    }
    assert suspects.keys() == {"ann_anger", "copy"}
    assert "same scan as ann_anger" in suspects["copy"]


def test_match_reuses_earlier_output_and_keeps_suspect_status(project):
    project.match_scans("first")
    table = project.root / "first/matches.csv"
    table.write_text(table.read_text().replace("bob_anger,ok,", "bob_anger,suspect,occlusion"))
    project.pop_matched_indices()
    results = project.match_scans(scans=project.root / "first")
    assert project.pop_matched_indices() == []
    assert {name: result.reason for name, result in results.items() if result.status != "ok"} == {
        "bob_anger": "occlusion"
    }
    for name, result in results.items():
        earlier_mesh = fexframe.read_mesh(project.root / f"first/{name}.ply")
        assert np.allclose(
            fexframe.read_mesh(result.path).vertices, earlier_mesh.vertices, atol=1e-9
        )


def test_match_keeps_topology_and_frame_of_registered_meshes_in_metres(project):
    template, sequence = (
        fexframe.load_template(),
        project.root / "coma/FaceTalk_170725_00137_TA/smile",
    )
    order = np.random.default_rng(0).permutation(len(template.vertices))
    triangles, meshes = np.argsort(order)[template.triangles], {}
    for frame in (1, 2):
        meshes[frame] = Mesh(template.vertices[order] / 1000 + frame / 10, triangles)
        fexframe.write_mesh(sequence / f"smile.{frame:06}.ply", meshes[frame])
    first_id = f"{sequence.parent.name}_smile_000001"
    points = [
        [first_id, name, *(point / 1000 + 0.1)] for name, point in template.face.landmarks.items()
    ]
    write_table(project.root / "points.csv", ["id", "name", "x", "y", "z"], points)
    dataset = {"landmarks": project.root / "points.csv"}
    results = project.match_scans(scans=project.root / "coma", dataset=dataset)
    assert project.pop_matched_indices() == []
    for result, mesh in zip(results.values(), meshes.values(), strict=True):
        assert result.status == "ok"
        output_mesh = fexframe.read_mesh(result.path)
        assert np.array_equal(output_mesh.triangles, triangles)
        assert np.allclose(output_mesh.vertices, mesh.vertices, atol=1e-12)


def test_commands_refuse_to_replace_input_metadata(project, run_cli):
    project.match_scans("matched")
    (project.scans / "manifest.csv").rename(project.scans / "Manifest.csv")
    match_directory, original_files = (
        project.root / "matched",
        (project.read_files("matched"), project.read_files("scans")),
    )
    for arguments in [
        ("landmarks", match_directory, "-o", match_directory / "matches.csv"),
        ("template", "build", match_directory, "-o", match_directory / "template.npz"),
        (
            "model",
            "build",
            match_directory / "matches.csv",
            "-o",
            match_directory / "supported.npz",
        ),
        ("landmarks", project.scans, "-o", project.scans / "Manifest.csv"),
    ]:
        status, _, errors = run_cli(*arguments)
        assert status == 2 and "would replace the input" in errors
    assert (project.read_files("matched"), project.read_files("scans")) == original_files


@pytest.mark.parametrize(
    "command_name", ["match", "inspect", "landmarks", "template build", "model build"]
)
def test_unit_flag_reaches_settings(project, run_cli, command_name):
    status, _, errors = run_cli(
        *command_name.split(), project.scans, "-o", project.root, "--unit=yard"
    )
    assert status == 2
    assert "unit" in errors and "yard" in errors


@pytest.mark.usefixtures("no_workers")
def test_stated_unit_is_written_to_table(project, run_cli):
    assert run_cli(*project.build_arguments(), "--unit=mm")[0] == 0
    assert project.read_files()["matches.csv"].count(b",mm,false") == 4

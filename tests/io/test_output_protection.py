"""Commands never replace files of the user, or the outputs of an earlier batch."""

import csv
import errno
import hashlib
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

import fexframe
from fexframe.errors import FexframeError, RunError
from fexframe.io.files import write_file
from fexframe.io.match_files import read_support
from fexframe.io.outputs import OutputConflictError, OutputDirectory, OutputFile

pytestmark = pytest.mark.usefixtures("no_workers")


def list_records(project, subject=""):
    records = fexframe.create("dataset", "scans", path=project.scans).records()
    return [record for record in records if record.id.startswith(subject)]


def read_statuses(project):
    rows = csv.DictReader(project.read_files()["matches.csv"].decode().splitlines())
    return {row["id"]: row["status"] for row in rows}


def test_match_refuses_user_file_before_work(project, run_cli):
    write_file(project.root / "out/ann_anger.ply", "user data")
    status, _, errors = run_cli(*project.build_arguments())
    assert (status, project.pop_matched_indices()) == (2, [])
    assert "ann_anger.ply" in errors and "--force" in errors
    assert project.read_files() == {"ann_anger.ply": b"user data"}
    assert run_cli(*project.build_arguments(), "--force")[0] == 0


def test_concurrent_batches_merge(project):
    batches = [list_records(project, subject) for subject in ("ann", "bob")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: project.match_scans(scans=batch), batches))
    assert list(read_statuses(project).values()) == ["ok"] * 4
    for name in read_statuses(project):
        assert read_support(project.root / f"out/{name}.ply") is not None
        assert f">{name}<".encode() in project.read_files()["report.html"]


def test_second_batch_refuses_reused_id_and_other_template(project):
    ann, bob = list_records(project, "ann"), list_records(project, "bob")
    project.match_scans(scans=ann)
    original_files = project.read_files()
    with pytest.raises(OutputConflictError, match="different scans"):
        project.match_scans(scans=[attrs.evolve(ann[0], scan=bob[0].scan)])
    with pytest.raises(OutputConflictError, match="different template"):
        project.match_scans(scans=bob, subdivisions=1)
    assert project.read_files() == original_files


def test_forced_batch_keeps_added_column(project):
    project.match_scans(scans=list_records(project, "ann"))
    table = project.root / "out/matches.csv"
    table.write_text("".join(f"{line},Note\n" for line in table.read_text().splitlines()))
    with pytest.raises(OutputConflictError, match=r"matches.csv \(edited"):
        project.match_scans(scans=list_records(project, "bob"))
    project.match_scans(scans=list_records(project, "bob"), force=True)
    assert table.read_text().count(",Note") == 3


def test_failed_rerun_keeps_match_of_missing_scan(project):
    project.match_scans()
    original_files = project.read_files()
    (project.scans / "ann_anger.ply").unlink()
    assert "earlier match is kept" in project.match_scans()["ann_anger"].reason
    for name in ("ann_anger.ply", "matches.csv", "supported.npz"):
        assert project.read_files()[name] == original_files[name]


def test_match_without_ledger_resumes_and_protects_edit(project, monkeypatch):
    monkeypatch.setattr("fexframe.matching.directory.build_match_row", build_legacy_row)
    project.match_scans()
    for name in ("outputs.json", "provenance.npz"):
        (project.root / "out" / name).unlink()
    shutil.copytree(project.root / "out", project.root / "edited")
    project.match_scans()
    mesh = project.root / "edited/bob_anger.ply"
    os.utime(mesh, (0, mesh.stat().st_mtime + 3600))
    with pytest.raises(OutputConflictError, match=r": bob_anger.ply \([^()]*\)\. "):
        project.match_scans("edited")


def test_adopted_files_remain_recorded_after_kill(tmp_path):
    names = ["first.txt", "second.txt"]
    for name in names:
        write_file(tmp_path / "out" / name, "from 0.1.0")
    with OutputDirectory(tmp_path / "out", "match") as output:
        output.adopt_files(names)
        output.write_files({"first.txt": "new"})
        shutil.copytree(tmp_path / "out", tmp_path / "killed")
    with OutputDirectory(tmp_path / "killed", "match") as output:
        assert output.list_recorded_files() == names
        assert not any(map(output.is_edited, names))


def build_legacy_row(result):
    labels = {"subject": result.record.subject, "expression": "", "intensity": ""}
    cells = {"id": result.record.id, "status": result.status, "reason": result.reason}
    return {**cells, **labels, "coverage": 1, "data": ""}


@pytest.mark.parametrize("has_ledger", [True, False])
@pytest.mark.parametrize("edit", [(b",bob,", b",rob,"), (b"\r\n", b",note\r\n")])
def test_inspect_protects_edited_table(project, has_ledger, edit):
    out = project.root / "out"
    for _ in range(2):
        fexframe.inspect_scans(project.scans, out, pictures=0)
        if not has_ledger:
            (out / "outputs.json").unlink()
    table = out / "inspection.csv"
    table.write_bytes(table.read_bytes().replace(*edit))
    os.utime(table, (0, (out / "report.html").stat().st_mtime + 1))
    with pytest.raises(OutputConflictError, match=r"inspection\.csv"):
        fexframe.inspect_scans(project.scans, out, pictures=0)


def test_directory_protects_edit_during_run(tmp_path):
    with OutputDirectory(tmp_path, "run") as output:
        output.write_files({"results.tex": "first"})
        (tmp_path / "results.tex").write_text("edited")
        with pytest.raises(OutputConflictError):
            output.write_files({"results.tex": "second"})
        output.remove_files(["results.tex"])
    assert (tmp_path / "results.tex").read_text() == "edited"


def test_named_file_reruns_and_protects_edits(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    path = tmp_path / "out/points.tps"
    unrecorded_content = "LM3=1\n1.23456789012 2 3"
    write_file(path, unrecorded_content)
    for content in ("first", "second"):
        OutputFile(path).write_files({path.name: content})
    contents = {file.name: file.read_text() for file in path.parent.iterdir()}
    assert contents == {"points.tps": "second", "points.tps.bak": unrecorded_content}
    path.write_text(unrecorded_content)
    write_file(tmp_path / "user.csv", "id,name,x,y,z\r\nann,nose_tip,1.5,2.25,3\r\n")
    write_file(tmp_path / "user.tps", "LM3=1\n1.5 2.25 3\nID=ann\n")
    for protected_path in (path, tmp_path / "user.csv", tmp_path / "user.tps"):
        with pytest.raises(OutputConflictError):
            OutputFile(protected_path)
    with pytest.raises(FexframeError, match="the input"):
        OutputFile(path, [path], force=True)


def test_write_file_stops_on_persistent_missing_path(tmp_path, monkeypatch):
    def raise_not_found(*_):
        raise FileNotFoundError(errno.ENOENT, "The system cannot find the path specified")

    monkeypatch.setattr(os, "replace", raise_not_found)
    with pytest.raises(RunError, match="too long"):
        write_file(tmp_path / "a.txt", "text")


def test_undecodable_name_does_not_stop_batch(project):
    names = {"ann": "m\udcfcller", "bob": "m\udcf6ller"}
    records = [
        attrs.evolve(record, id=names[record.subject], subject=names[record.subject])
        for record in list_records(project)
        if record.is_neutral
    ]
    for _ in range(2):
        project.match_scans(scans=records)
    assert read_statuses(project) == {"möller": "ok", "müller": "ok"}
    reloaded_results = project.match_scans("reloaded", project.root / "out").values()
    assert {result.record.subject for result in reloaded_results if result.path} == {
        "möller",
        "müller",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such file names")
@pytest.mark.parametrize(
    ("command_name", "out"),
    [("inspect", "out"), ("landmarks", "out.tps"), ("landmarks", "out.csv")],
)
def test_undecodable_file_name_is_written_and_printed(project, run_cli, command_name, out):
    directory = project.root / "latin1"
    directory.mkdir()
    for suffix in (".ply", ".csv"):
        shutil.copy(project.scans / f"ann_neutral{suffix}", directory / f"caf\udce9{suffix}")
    shutil.copy(project.scans / "ann_neutral_texture0.png", directory)
    out = project.root / "\udce9" / out
    status, output, errors = run_cli(command_name, directory, "-o", out)
    assert status == 0, errors
    assert "Wrote" in output
    assert "café" in (out / "inspection.csv" if out.is_dir() else out).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("inspect scans -o out", "inspection.csv"),
        ("run study.toml -o out", "results.tex"),
        ("demo -o out", "report.html"),
        ("demo -o out", "recognition/results.csv"),
        ("init out/study.toml", "study.toml"),
        ("landmarks scans -o out/points.csv", "points.csv"),
        ("template build scans -o out/template.npz", "template.npz"),
        ("model build scans -o out/model.npz", "model.npz"),
        ("train-landmarker scans --landmarks points.csv -o out/model.npz", "model.npz"),
        ("plugins new matcher example -o out", "pyproject.toml"),
    ],
)
def test_command_refuses_user_file_before_work(project, run_cli, monkeypatch, arguments, name):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("fexframe.Runtime.map", lambda *_, **__: pytest.fail("work started"))
    write_file(project.root / "study.toml", 'study = "matching"\ndataset.path = "scans"')
    write_file(project.root / "points.csv", "id,name,x,y,z\nann_neutral,nose_tip,0,0,0\n")
    write_file(project.root / "out" / name, "user data")
    status, _, errors = run_cli(*arguments.split())
    assert status == 2
    assert name.rpartition("/")[2] in errors and "--force" in errors
    assert project.read_files() == {name: b"user data"}


def test_ledger_has_documented_format(tmp_path):
    with OutputDirectory(tmp_path, "inspect") as output:
        output.write_files({"a.txt": "text"})
    file_hash = hashlib.sha256(f'["{hashlib.sha256(b"text").hexdigest()}"]'.encode()).hexdigest()
    ledger = {"format": 1, "outputs": {"a.txt": file_hash}, "commands": {"a.txt": "inspect"}}
    assert json.loads((tmp_path / "outputs.json").read_text()) == ledger
    write_file(tmp_path / "outputs.json", json.dumps(ledger | {"format": 2}))
    with pytest.raises(FexframeError, match="upgrade"), OutputDirectory(tmp_path, "inspect"):
        pass


def test_inspect_applies_overrides(project, run_cli):
    arguments = "inspect", project.scans, "-o", project.root / "out", "--pictures=0"
    write_file(project.root / "labels.csv", "id,subject\nann_anger,carol\n")
    assert run_cli(*arguments, f"--set=dataset.labels={project.root / 'labels.csv'}")[0] == 0
    assert b"ann_anger,carol," in project.read_files()["inspection.csv"]
    assert run_cli(*arguments, "--set=landmarker=absent")[0] == 2


@pytest.mark.parametrize("command_name", ["sample", "export"])
def test_model_meshes_resume_without_ledger_and_protect_edits(project, run_cli, command_name):
    model, out = project.root / "model.npz", project.root / "out"
    fexframe.build_model(project.scans, model, matcher=project.matcher)
    arguments = "model", command_name, model, "-o", out
    assert run_cli(*arguments)[0] == 0
    original_files = project.read_files()
    (out / "outputs.json").unlink()
    assert run_cli(*arguments)[0] == 0
    mesh = min(out.glob("*.ply"))
    mesh.write_text("edited")
    status, _, errors = run_cli(*arguments)
    assert status == 2 and f"{mesh.name} (edited)" in errors
    assert run_cli(*arguments, "--force")[0] == 0
    assert project.read_files() == original_files

"""The files and console output of `fexframe run`, which all studies share."""

import json

import attrs
import pytest
import tomli_w

import fexframe
from fexframe.errors import FexframeError
from fexframe.io.files import write_file
from fexframe.report.page import Section, Table
from fexframe.studies.results import ResultRow, StudyResult
from fexframe_plugins.studies.matching.study import MatchingStudy

RESULT = StudyResult(
    title="Stub",
    results=[
        ResultRow("50% a_b & \\input{x}", "far_0.1", 0.25),
        ResultRow("=b", "hit.nose_tip", None),
    ],
    sections=[Section("Cost: ../a/b", [Table(["name", "n"], [["[x]", 3]])])],
    files={"../../scores.json": "{}", "splits/one.json": "[]"},
)


def stub_study_result(monkeypatch, result):
    monkeypatch.setattr(MatchingStudy, "run_variants", lambda variants, runtime: result)


@pytest.fixture
def study(project, monkeypatch):
    stub_study_result(monkeypatch, RESULT)
    (project.root / "study.toml").write_text(tomli_w.dumps(project.build_study()))
    return project.root / "study.toml"


def test_run_escapes_tables_and_confines_paths(project, study):
    fexframe.run(study, project.root / "nested/inner/out")
    assert all(name.startswith("inner/out/") for name in project.read_files("nested"))
    files = {
        name: content.decode() for name, content in project.read_files("nested/inner/out").items()
    }
    row = r"50\% a\_b \& \textbackslash{}input\{x\} & far\_0.1 & 0.25 &  &  \\"
    assert row in files["results.tex"].splitlines()
    assert "'=b,hit.nose_tip" in files["results.csv"]
    assert files["tables/cost_a_b.csv"].split() == ["name,n", "[x],3"]
    assert r"{[}x{]} & 3 \\" in files["tables/cost_a_b.tex"]
    assert files["splits/one.json"] == "[]"
    assert {"python", "fexframe", "numpy"} <= json.loads(files["versions.json"]).keys()


def test_rerun_removes_only_unedited_stale_outputs(project, study, monkeypatch):
    output_directory = project.root / "out"
    fexframe.run(study, output_directory)
    (output_directory / "notes.txt").write_text("user data")
    (output_directory / "tables/cost_a_b.tex").write_text("edited")
    empty_result = StudyResult(title="Empty", results=[], sections=[])
    stub_study_result(monkeypatch, empty_result)
    fexframe.run(
        study,
        output_directory,
        overrides=[f"template={output_directory / 'splits/one.json'}"],
        force=True,
    )
    remaining_names = project.read_files().keys()
    assert "tables/cost_a_b.csv" not in remaining_names
    assert {
        "notes.txt",
        "tables/cost_a_b.tex",
        "splits/one.json",
        "results.csv",
    } <= remaining_names


def test_run_omits_breakdown_metrics_from_console(project, study, run_cli):
    status, output, _ = run_cli("run", study, "-o", project.root / "out")
    assert status == 0
    assert "far_0.1" in output
    assert "nose_tip" not in output


def test_run_prints_suspect_count(project, study, run_cli, monkeypatch):
    result = attrs.evolve(RESULT, suspect_ids={"ann_anger", "bob_anger"})
    stub_study_result(monkeypatch, result)
    assert "Suspect matches: 2\n" in run_cli("run", study, "-o", project.root / "out")[1]


def test_rerun_keeps_edited_results_until_forced(project, study, run_cli):
    arguments = "run", study, "-o", project.root / "out"
    run_cli(*arguments)
    original_files = project.read_files()
    (project.root / "out/results.tex").write_text("edited")
    status, _, errors = run_cli(*arguments)
    assert status == 2 and "results.tex (edited)" in errors
    assert project.read_files() == original_files | {"results.tex": b"edited"}
    assert run_cli(*arguments, "--force")[0] == 0
    assert project.read_files() == original_files


@pytest.mark.parametrize("name", ["results.csv", "tables/cost_a_b.csv"])
def test_run_refuses_to_replace_manifest(project, study, name):
    manifest = project.scans / name
    manifest.parent.mkdir(exist_ok=True)
    manifest.write_text("path\nann_neutral.ply\n")
    original_files = project.read_files("scans")
    with pytest.raises(FexframeError, match="would replace the input"):
        fexframe.run(study, project.scans, overrides=[f"dataset.path={manifest}"])
    assert project.read_files("scans") == original_files


def test_resolved_config_reruns_in_place_only_if_unchanged(project, study):
    output_directory = project.root / "out"
    fexframe.run(project.build_study(dataset={"use": "people"}), output_directory)
    original_files = project.read_files()
    fexframe.run(output_directory / "resolved.toml", output_directory)
    with pytest.raises(FexframeError, match="would replace the input"):
        fexframe.run(
            output_directory / "resolved.toml", output_directory, overrides=["matcher.offset=1"]
        )
    assert project.read_files() == original_files


def test_dry_run_counts_pending_matches(project):
    def count_pending(**tables):
        study = project.build_study(landmarks="supplied", **tables)
        return [workload.to_match for workload in fexframe.dry_run(study)]

    sweep = {"slot": {"a": {}, "b": {"subdivisions": 0}, "c": {"matcher": {"offset": 1}}}}
    assert count_pending(study="recognition", sweep=sweep) == [2, 0, 2]
    assert count_pending(study="recognition", simulation={"expressions": []}) == [0]
    (project.scans / "ann_neutral.ply").unlink()
    dataset = {"use": "people", "subjects": 2, "expressions": ["fear"], "landmarks": True}
    assert count_pending(dataset=dataset, sweep=sweep) == [4, 0, 4]
    assert count_pending(study="landmarks") == [3]
    project.match_scans()
    assert count_pending(study="recognition") == [0]


def test_dry_run_accepts_photo_gallery(project):
    for name in ("ann/1", "ann/2", "bob/1", "bob/2"):
        write_file(project.root / f"photos/{name}.png", name)
    study = {"study": "recognition", "dataset": {"path": str(project.root / "photos")}}
    (workload,) = fexframe.dry_run(study)
    assert (workload.scans, workload.to_match) == (4, 0)

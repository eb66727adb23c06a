"""Asserts each page's documented results. A check runs after its page, in the same directory."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import fexframe

from .inputs import SUBJECTS

CLAIMS = {}


def register_claim(page):
    return lambda check: CLAIMS.setdefault(page, check)


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def read_metric(directory, metric):
    """Return a study's values of `metric`, by variant."""
    rows = read_rows(f"{directory}/results.csv")
    return {row["variant"]: float(row["value"]) for row in rows if row["metric"] == metric}


def read_gltf(path):
    content = Path(path).read_bytes()
    return json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])


def read_morph_targets(path):
    return read_gltf(path)["meshes"][0]["extras"]["targetNames"]


@register_claim("README.md")
def check_readme(runner):
    assert [row["status"] for row in read_rows("matched/matches.csv")] == ["ok"] * 12
    assert read_metric("results", "accuracy") == {"FEx-D": 1, "FEx-D'": 1, "both": 1}
    assert len(read_morph_targets("head.glb")) == 12 and read_gltf("head.glb")["textures"]
    assert Path("mine/pyproject.toml").exists()


@register_claim("accuracy-studies.md")
def check_accuracy_studies(runner):
    assert read_metric("build/landmarks", "within_10") == {"cascade": 1, "profile": 1}
    errors = read_metric("build/matching", "expression_mm")
    assert errors["flow"] < 0.5 < errors["tps"]
    assert 0 < runner.namespace["errors"]["two-step"] < runner.namespace["errors"]["one-step"]


@register_claim("animation.md")
def check_animation(runner):
    assert [clip["name"] for clip in read_gltf("out/ann.glb")["animations"]] == ["fap"]
    assert {"blink", "fap_1"} <= set(read_morph_targets("out/ann.glb"))
    assert Path("out/ann_expressions.png").exists() and Path("out/ann_animation.gif").exists()
    assert read_morph_targets("ann.glb") == ["happiness", "surprise"]  # bob's


@register_claim("expression.md")
def check_expression(runner):
    assert re.search("^new +surprise ", runner.get_output("fexframe predict"), re.MULTILINE)


@register_claim("formats.md")
def check_formats(runner):
    model = fexframe.load_model("model.npz")
    distance = np.linalg.norm(runner.namespace["vertices"] - model.neutral)
    assert distance == pytest.approx(2 * np.sqrt(model.identity.variances[0]), rel=1e-4)


@register_claim("gallery.md")
def check_gallery(runner):
    assert re.search(r"^visitor\.jpg +bob +bob \d", runner.get_output("fexframe identify"), re.M)
    assert re.match(r"(accepted|rejected): .* 312 pairs", runner.get_output("fexframe verify"))
    gallery_rows = [
        line.split()[:3] for line in runner.get_output("fexframe gallery list").splitlines()
    ]
    assert sorted(gallery_rows[1:]) == [[name, "1", "13"] for name in SUBJECTS]
    assert {entry.subject for entry in fexframe.Gallery("people").people()} == set(SUBJECTS) - {
        "ann"
    }


@register_claim("head.md")
def check_head(runner):
    template = runner.namespace["template"]
    assert (len(template.vertices), len(template.triangles)) == (1826, 3500)
    eyelids = [template.regions[f"{side}_upper_lid"] for side in ("left", "right")]
    left, right = (
        np.ptp(runner.namespace["wink"].vertices[i] - template.vertices[i]) for i in eyelids
    )
    assert left > 5 * right


@register_claim("landmarks.md")
def check_landmarks(runner):
    actual, expected = (
        {(row["id"], row["name"]): [float(row[axis]) for axis in "xyz"] for row in read_rows(file)}
        for file in ("landmarks.csv", "my_points.csv")
    )
    assert (
        np.mean([np.linalg.norm(np.subtract(actual[key], expected[key])) for key in expected]) < 2
    )


@register_claim("matching.md")
def check_matching(runner):
    custom, built_in = fexframe.load_template("ours.npz"), fexframe.load_template()
    assert np.array_equal(custom.triangles, built_in.triangles)
    assert not np.allclose(custom.vertices, built_in.vertices, atol=0.5)
    assert fexframe.load_template("matched/template.npz").vertices == pytest.approx(custom.vertices)
    assert np.array_equal(
        fexframe.read_mesh("matched/ann_surprise.ply").triangles, custom.triangles
    )


@register_claim("model.md")
def check_model(runner):
    expressions = [row["expression"] for row in read_rows("faces/samples.csv")]
    assert sorted(expressions) == ["happiness"] * 5 + ["neutral"] * 5
    expected_targets = {"mean_surprise", "identity_1", "expression_1", "group_surprise_1"}
    assert expected_targets <= set(read_morph_targets("model.glb"))


@register_claim("other-matchers.md")
def check_other_matchers(runner):
    image = runner.namespace["image"]
    assert (image.shape, image.dtype, image[0, 0, 0]) == ((320, 256, 1), np.float32, 0)
    assert [float(row["surface_mm"]) < 0.3 for row in read_rows("matched/matches.csv")] == [
        True
    ] * 3


@register_claim("plugins.md")
def check_plugins(runner):
    runner.run_command("fexframe run results/resolved.toml -o repeated")
    first, *repeats = (
        read_metric(directory, "accuracy") for directory in ("results", "again", "repeated")
    )
    assert list(first) == ["motion", "FEx-D"] and repeats == [first, first]
    assert Path("repeated/resolved.toml").read_text() == Path("results/resolved.toml").read_text()
    assert Path("my-motion/my_motion/descriptor.py").exists()


@register_claim("python.md")
def check_python(runner):
    namespace = runner.namespace
    assert [result.status for result in namespace["results"]] == ["ok"] * 9
    assert namespace["accuracy"].value == 1 and namespace["prediction"].expression == "surprise"
    mesh = fexframe.read_mesh("surprised.ply")
    assert mesh.vertices == pytest.approx(namespace["surprised"], abs=1e-3)
    assert namespace["points"].keys() >= set(fexframe.LANDMARKS)


@register_claim("recognition.md")
def check_recognition(runner):
    rates = read_metric("results/recognition", "rank_1")
    assert len(rates) == 3 * 2 * 2  # methods, sources of landmarks and galleries
    assert [rate for variant, rate in rates.items() if variant.startswith("lbp")] == [1] * 4


@register_claim("running.md")
def check_running(runner):
    from distributed import Client

    with Client(runner.scheduler_address, set_as_default=False) as client:
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(task_counts.values()) >= 6  # the scans, which no other page matches
    assert read_metric("results/study", "failed_rate") == {"FEx-D": 0, "FEx-D'": 0}


@register_claim("scans.md")
def check_scans(runner):
    assert [row["subject"] for row in read_rows("inspection/inspection.csv")] == [
        "ann",
        "ann",
        "bob",
    ]


@register_claim("export.md")
def check_export(runner):
    assert Path("landmarks.tps").read_text().count("LM3=17") == 12
    assert Path("picked.tps").read_text().count("LM3=17") == 1
    assert f"z{len(fexframe.load_template().vertices)}" in read_rows("shapes.csv")[0]


@register_claim("studies.md")
def check_studies(runner):
    errors, max_errors = (read_metric("results", name) for name in ("error", "worst_subject"))
    assert all(0 < error < 0.1 for error in errors.values())  # both project onto the scan
    assert min(read_metric("results", "on_scan").values()) > 0.95
    trials = read_rows("results/scores.csv")
    for variant in ("flow", "tps"):  # each subject has one scan
        scan_errors = [float(row["error"]) for row in trials if row["variant"] == variant]
        assert len(scan_errors) == 2
        assert errors[variant] == pytest.approx(np.mean(scan_errors), rel=1e-3)
        assert max_errors[variant] == pytest.approx(max(scan_errors), rel=1e-3)
    ranking = [row["variant"] for row in read_rows("results/tables/summary.csv")]
    assert ranking == sorted(errors, key=errors.get)
    assert read_rows("results/tables/paired_differences.csv")


@register_claim("tutorial.md")
def check_tutorial(runner):
    assert read_metric("results", "r2_group")["default"] == pytest.approx(0.2, abs=0.03)
    assert read_metric("results", "p_group")["default"] < 0.05
    regions = read_rows("results/tables/effects_by_region.csv")
    assert [row["region"] for row in regions if float(row["significant area, %"])] == ["left_cheek"]
    first_row = read_rows("results/tables/measurement_tests.csv")[0]
    assert first_row["measurement"] == "cheek_asymmetry"
    assert float(first_row["effect"]) == pytest.approx(1.6, abs=0.2)
    assert Path("measured/subjects/person002.html").exists()


@register_claim("measure.md")
def check_measure(runner):
    rows = {row["id"]: row for row in read_rows("measured/measurements.csv")}
    assert float(rows["ann_surprise"]["chin_drop"]) > 3
    assert "it is the neutral scan" in rows["ann_neutral"]["blank_reasons"]
    assert all(row["mouth_width"] for row in read_rows("compared/z_scores.csv"))
    assert len(read_rows("ibug.csv")) == 12 * 68
    assert Path("slicer/ann_neutral.mrk.json").exists()
    assert runner.namespace["features"].shape == (12, 1826 * 3)

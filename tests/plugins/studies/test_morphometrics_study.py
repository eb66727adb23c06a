import csv
import re

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.data import Mesh
from fexframe.geometry import Similarity, build_rotation_matrix, lengths, vertex_normals
from fexframe.io.match_files import SUPPORT_FILE, encode_support
from fexframe.io.tables import write_table
from fexframe.morphometrics import build_atlas
from fexframe.morphometrics.display_surface import DisplaySurface
from fexframe.report import ImageGrid

TEMPLATE = fexframe.load_template()
ATLAS = build_atlas(TEMPLATE)
CHEEK_DISTANCES = lengths(TEMPLATE.vertices - TEMPLATE.vertices[TEMPLATE.feature_points["5.1"]])
NORMALS = vertex_normals(TEMPLATE.vertices, TEMPLATE.triangles)
SWELLING = NORMALS * (CHEEK_DISTANCES < 20)[:, None]
"""1 mm outward on the left cheek."""


def generate_scans(subject_count, conditions=({},), noise_mm=0.15):
    """Return rows with `vertices`. Odd subjects are patients, who are swollen unless at "pre"."""
    rng, scans = np.random.default_rng(0), []
    for subject in range(subject_count):
        identity = np.sin(TEMPLATE.vertices @ rng.normal(0, 0.03, (3, 6))) @ rng.normal(
            0, 0.1, (6, 3)
        )
        for index, condition in enumerate(conditions):
            is_swollen = subject % 2 and condition.get("visit") != "pre"
            vertices = TEMPLATE.vertices + identity + is_swollen * SWELLING
            labels = {"id": f"s{subject:02}_{index}", "subject": f"s{subject:02}", "status": "ok"}
            labels |= {"expression": "neutral", "data": "synthetic"}
            labels["group"] = ["control", "patient"][subject % 2]
            vertices += rng.normal(0, noise_mm, vertices.shape)
            scans.append(
                {**labels, "age": 20 + subject * 7 % 11, **condition, "vertices": vertices}
            )
    return scans


def write_scans(directory, scans):
    directory.mkdir()
    masks = {f"{s['id']}.ply": s.get("valid", np.ones(len(NORMALS), bool)) for s in scans}
    for scan in (scan for scan in scans if scan["status"] != "failed"):
        fexframe.write_mesh(
            directory / f"{scan['id']}.ply", Mesh(scan["vertices"], TEMPLATE.triangles)
        )
    header = list(dict.fromkeys(k for s in scans for k in s if k not in ("vertices", "valid")))
    write_table(directory / "matches.csv", header, [map(scan.get, header) for scan in scans])
    (directory / SUPPORT_FILE).write_bytes(encode_support(masks))
    fexframe.save_template(TEMPLATE, directory / "template.npz")
    return directory


def build_config(directory, **settings):
    defaults = {"terms": ["group"], "permutations": 199, "measurements": []}
    return {"study": "morphometrics", "dataset": {"path": str(directory)}, **defaults, **settings}


def run_study(directory, **settings):
    result = fexframe.run(build_config(directory, **settings), directory.with_suffix(".out"))
    return result, {row.metric: row.value for row in result.results}


def read_table(directory, name):
    with (directory.with_suffix(".out") / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_map(directory, name):
    content = (directory.with_suffix(".out") / f"maps/{name}.ply").read_bytes()
    body = content.partition(b"end_header\n")[2]
    return np.frombuffer(
        body, [("xyz", "<f4", 3), ("rgb", "u1", 3), ("value", "<f4")], len(NORMALS)
    )


@pytest.fixture
def no_charts(monkeypatch):
    """Skip the slowest part of a report."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    directory = write_scans(
        tmp_path_factory.mktemp("groups") / "scans", generate_scans(16, [{}, {}])
    )
    return directory, *run_study(
        directory,
        covariates=["Age"],
        measurements=["anthropometry", "asymmetry"],
        export_coordinates=True,
    )


def test_study_localises_simulated_effect(groups):
    directory, result, values = groups
    assert values["p_group"] <= 0.05 and values["p_age"] > 0.05 and not result.failures
    is_significant = (
        read_map(directory, "effect_group_patient_minus_control_significant")["value"] > 0
    )
    effect_mask = SWELLING.any(1) & ATLAS.regions["face"]
    assert is_significant[effect_mask].mean() > 0.9 and not is_significant[~effect_mask].any()
    normal_displacements = read_map(directory, "effect_group_patient_minus_control")["value"]
    assert 0.75 < normal_displacements[effect_mask].mean() < 1  # the superimposition absorbs a part
    rows = read_table(directory, "tables/effects_by_region.csv")
    assert max(rows, key=lambda row: float(row["outward, mm"]))["region"] == "left_cheek"
    first_row = read_table(directory, "tables/measurement_tests.csv")[0]
    assert first_row["measurement"] == "cheek_asymmetry" and float(first_row["corrected p"]) < 0.05


def test_study_averages_repeat_scans_and_reports_repeatability(groups):
    directory, _, values = groups
    rows = read_table(directory, "tables/procrustes_anova.csv")
    assert [(row["term"], row["df"]) for row in rows] == [
        ("age", "1"),
        ("group", "1"),
        ("residual", "13"),
    ]
    assert values["technical_error_mm_shape"] == pytest.approx(0.15 * np.sqrt(3), rel=0.03)
    assert 0 < values["icc_shape"] < 1 and values["p_fluctuating_asymmetry"] <= 0.01
    rows = {row["measurement"]: row for row in read_table(directory, "tables/repeatability.csv")}
    assert float(rows["mouth_width"]["technical error"]) == pytest.approx(0.2, abs=0.1)
    coordinates = [
        list(map(float, list(r.values())[3:])) for r in read_table(directory, "coordinates.csv")
    ]
    assert 16 * np.var(coordinates, axis=0).sum() == pytest.approx(
        values["ss_group"] / values["r2_group"]
    )


def test_study_is_invariant_to_pose_and_unit(groups, tmp_path, no_charts):
    rng, scans = np.random.default_rng(1), generate_scans(16, [{}, {}])
    for index, scan in enumerate(scans):
        rotation = build_rotation_matrix(*rng.uniform(-180, 180, 3))
        transform = Similarity(rotation, rng.normal(size=3), [1, 0.1, 0.001][index % 3])
        scan["vertices"] = transform(scan["vertices"])
    _, values = run_study(write_scans(tmp_path / "scans", scans), covariates=["age"])
    assert values == pytest.approx(groups[2], rel=1e-3)


def test_study_localises_change_between_paired_visits(tmp_path, no_charts):
    scans = generate_scans(12, [{"visit": "pre"}, {"visit": "post"}], noise_mm=0.03)
    directory = write_scans(tmp_path / "scans", scans[:-1])
    sweep = {"paired": {"terms": ["group*visit"]}, "first": {"terms": ["group"]}}
    result, _ = run_study(directory, sweep={"model": sweep})
    values = {(row.variant, row.metric): row.value for row in result.results}
    assert values["paired", "p_group:visit"] <= 0.01 and values["first", "p_group"] > 0.05
    assert (values["paired", "scans"], values["first", "excluded_scans"]) == (23, 11)
    name = "paired_effect_group_visit_patient_minus_control_by_post_minus_pre"
    normal_displacements, effect_mask = read_map(directory, name)["value"], SWELLING.any(1)
    assert np.nanmean(normal_displacements[effect_mask]) == pytest.approx(1, abs=0.03)
    assert np.nanmean(np.abs(normal_displacements[~effect_mask])) < 0.03


def test_movement_response_is_relative_to_neutral(tmp_path, no_charts):
    scans = generate_scans(8, [{}, {"expression": "happiness"}], noise_mm=0.03)
    for scan in scans[1::2]:
        scan["vertices"] -= SWELLING * (3 if scan["group"] == "patient" else 1)
    directory = write_scans(tmp_path / "scans", scans[1:])
    _, values = run_study(
        directory, response="movement", expressions=["happiness"], correction="fdr"
    )
    normal_displacements = read_map(directory, "effect_group_patient_minus_control")["value"]
    assert np.nanmean(normal_displacements[SWELLING.any(1)]) == pytest.approx(-2, abs=0.05)
    assert (values["subjects"], values["excluded_scans"]) == (7, 1)


def test_study_fits_age_size_and_expression_terms(tmp_path, no_charts):
    scans = generate_scans(9, [{"visit": 1}, {"visit": 2}, {"visit": 1, "expression": "anger"}])
    for index, scan in enumerate(scans):
        scan["vertices"] += 0.2 * scan["age"] * NORMALS * ATLAS.regions["chin"][:, None]
        scan["site"] = index // 9 + 1
    sweep = {
        "age": {"terms": ["age", "site"], "visits_are_repeats": True},
        "size": {"terms": ["centroid_size"], "regions": ["nose", "mouth"]},
        "expression": {"terms": ["expression"], "expressions": ["neutral", "anger"]},
    }
    result, _ = run_study(directory := write_scans(tmp_path / "scans", scans), sweep={"a": sweep})
    values = {(row.variant, row.metric): row.value for row in result.results}
    assert not result.failures and values["age", "p_age"] < 0.05
    assert values["age", "icc_shape"] > 0 and values["size", "icc_shape"] is None
    assert values["size", "vertices"] == np.sum(ATLAS.regions["nose"] | ATLAS.regions["mouth"])
    assert 0 < values["size", "r2_centroid_size"] < 1
    assert values["expression", "significant_area_expression"] == 0
    slopes = read_map(directory, "age_effect_age_per_unit_of_age")["value"]
    assert slopes[ATLAS.regions["chin"]].mean() == pytest.approx(0.2, abs=0.06)
    rows = read_table(directory, "tables/age_procrustes_anova.csv")
    assert [row["df"] for row in rows] == ["1", "2", "5"]


def test_study_counts_incomplete_scans_and_omits_their_values(tmp_path, no_charts):
    scans = generate_scans(12)
    scans[0]["status"], scans[1]["status"], scans[2]["age"] = "failed", "suspect", "NA"
    scans[3]["valid"], scans[4]["group"] = TEMPLATE.vertices[:, 0] > 0, " Control"
    scans[5]["valid"] = ~ATLAS.regions["chin"]
    scans[6] |= {"vertices": scans[6]["vertices"] * 300, "unit": "unknown", "unit_assumed": "true"}
    directory = write_scans(tmp_path / "scans", scans)
    result, values = run_study(directory, covariates=["age"])
    counts = [values[f"{name}_scans"] for name in ("failed", "suspect", "excluded")]
    assert counts == [1, 1, 2] and result.suspect_ids == {"s01_0"} and len(result.failures) == 1
    reasons = {
        row["id"]: row["reason"] for row in read_table(directory, "tables/flagged_scans.csv")
    }
    assert "no value for age" in reasons["s02_0"] and "not scanned" in reasons["s03_0"]
    rows = {row["region"]: row for row in read_table(directory, "tables/effects_by_region.csv")}
    assert rows["left_chin"]["length, % of face radius"] == "" != rows["left_chin"]["blank because"]
    assert not any(re.search("[_ ]mm", name) for name in [*values, *rows["left_chin"]])
    assert values["icc_shape"] is None and values["p_fluctuating_asymmetry"] is None
    sizes = {row["id"]: row["centroid_size"] for row in read_table(directory, "scores.csv")}
    assert sizes["s06_0"] == "" != sizes["s07_0"]
    _, values = run_study(directory, response="form", exclude_suspect=True)
    assert values["excluded_scans"] == 3
    with pytest.raises(
        fexframe.FexframeError, match=r"'control' has 5 \(scans excluded: 1 because"
    ):
        run_study(directory, min_group_size=6)


@pytest.fixture(scope="module")
def labelled_directory(tmp_path_factory):
    scans = generate_scans(8, [{"site": "A"}, {"expression": "happiness"}])
    for index, scan in enumerate(scans):
        scan |= {
            "scanner": scan["group"].upper(),
            "rare": "xy"[index < 2],
            "months": scan["age"] * 12,
        }
        scan |= {"weight": "60kg" if index == 0 else 60 + index, "empty": "NA"}
    return write_scans(tmp_path_factory.mktemp("labelled") / "scans", scans)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": ["grup"]}, "no column 'grup'; did you mean 'group'"),
        ({"covariates": ["site"]}, "'site' is constant"),
        ({"covariates": ["scanner"]}, "'group' is confounded with 'scanner'"),
        ({"terms": ["age", "group", "months"]}, "'months' is confounded with 'age'"),
        ({"terms": ["rare"]}, "at least 3 subjects .* rare = 'y' has 1"),
        ({"covariates": ["weight"]}, "s00_0: weight must be a plain number, not '60kg'"),
        ({"covariates": ["empty"]}, "'empty' has no value"),
        ({"covariates": ["group"]}, "must not all be covariates"),
        ({"reference_levels": {"group": "contrl"}}, "did you mean 'control'"),
        ({"expressions": ["neutral", "happiness"]}, 'must include "expression"'),
        ({"expressions": ["anger"]}, "'anger', which no scan has"),
        ({"response": "movement"}, "must name movements"),
        ({"alpha": 0.001}, "alpha must be at least"),
    ],
)
def test_dry_run_rejects_invalid_model(labelled_directory, settings, message):
    with pytest.raises(fexframe.FexframeError, match=message):
        fexframe.dry_run(build_config(labelled_directory, **settings))


def test_participant_template_requires_show_participants(tmp_path, no_charts):
    directory = write_scans(tmp_path / "scans", generate_scans(6))
    face = Similarity(scale=1.05).transform_face(TEMPLATE.face)
    fexframe.save_template(attrs.evolve(TEMPLATE, face=face), directory / "template.npz")
    for show_participants, scale in ((False, 1), (True, 1.05)):
        result, _ = run_study(directory, show_participants=show_participants)
        vertices = read_map(directory, "directional_asymmetry")["xyz"]
        assert vertices == pytest.approx(scale * TEMPLATE.vertices, abs=1e-3)
        grids = [b for s in result.sections for b in s.blocks if isinstance(b, ImageGrid)]
        assert {i.shows_participant for grid in grids for i in grid.images} == {show_participants}
        assert (directory.with_suffix(".out") / "maps/pc1.ply").exists() == show_participants


def test_transfer_values_maps_custom_topology_to_built_in_head():
    mesh = Mesh(TEMPLATE.vertices, TEMPLATE.triangles[::-1].copy())
    template = attrs.evolve(TEMPLATE, face=attrs.evolve(TEMPLATE.face, mesh=mesh))
    surface = DisplaySurface.create_anonymous(template)
    errors = surface.transfer_values(TEMPLATE.vertices[:, 0]) - TEMPLATE.vertices[:, 0]
    assert surface.anchors and np.abs(errors[ATLAS.regions["face"]]).mean() < 0.5


def test_people_options_add_groups_and_repeats():
    default_records = fexframe.create("dataset", "people", subjects=2, expressions=[]).records()
    records = fexframe.create(
        "dataset", "people", subjects=2, expressions=[], repeats=2, swelling_mm=5
    ).records()
    assert [record.tags["group"] for record in records] == ["control"] * 2 + ["patient"] * 2
    assert len({record.scan.digest() for record in records}) == len({r.id for r in records}) == 4
    assert np.array_equal(
        records[0].scan.truth().vertices, default_records[0].scan.truth().vertices
    )
    distances = lengths(records[2].scan.truth().vertices - default_records[1].scan.truth().vertices)
    assert distances.max() == pytest.approx(5) and ATLAS.regions["left_cheek"][distances.argmax()]

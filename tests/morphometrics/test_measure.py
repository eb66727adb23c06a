import datetime

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.morphometrics import ColourScale, Quantity, render_vertex_map


def index_rows(rows):
    return {row["id"]: row for row in rows}


def test_measure_command_writes_table_maps_and_pages(writer, tmp_path, run_cli, read_rows):
    writer.add_scan("ann_neutral", subject="<b>Ann", mouth_width="=1+1")
    writer.add_scan("ann_smile", writer.build_smile(8, 2), subject="<b>Ann")
    writer.add_scan("bob_neutral", status="failed", reason="no face")
    out = tmp_path / "out"
    status, _, error = run_cli("measure", writer.finish(), "-o", out, "-j", 1)
    assert (status, "bob_neutral: no face" in error) == (1, True)
    neutral, smile, failed = read_rows(out / "measurements.csv")
    assert float(smile["left_mouth_corner_excursion"]) == pytest.approx(8, abs=0.02)
    assert float(smile["mouth_corner_excursion_ratio"]) == pytest.approx(4, abs=0.02)
    assert (smile["weak_side"], neutral["visit_weak_side"]) == ("right", "right")
    assert neutral["source_mouth_width"] == "'=1+1"
    assert (failed["status"], failed["mouth_width"]) == ("failed", "")
    assert fexframe.read_mesh(out / "maps/movement/ann_smile.ply").colours is not None
    assert 'href="subjects/b-ann.html"' in (out / "report.html").read_text()
    page = (out / "subjects/b-ann.html").read_text()
    assert "<b>" not in page
    assert all(
        text in page for text in ("research tool", "images of the scanned", "2.0\xa0/\xa08.0")
    )

    (out / "measurements.csv").write_text("edited")
    assert run_cli("measure", writer.directory, "-o", out, "-j", 1)[0] == 2
    assert (out / "measurements.csv").read_text() == "edited"
    assert run_cli("measure", writer.directory, "-o", out, "-j", 1, "--force")[0] == 1
    assert run_cli("measure", writer.directory, "-o", writer.directory, "--force")[0] == 2


def test_measure_is_invariant_to_pose_and_unit_and_preserves_size(writer, run_measure):
    neutral, smile = writer.deform("left_nose_wing", (0, 0, 2)), writer.build_smile()
    for subject, scales in {"ann": (1, 1), "bob": (0.001, 1 / 25.4), "child": (0.6, 0.6)}.items():
        writer.add_scan(f"{subject}_neutral", neutral, scale=scales[0])
        writer.add_scan(f"{subject}_smile", smile, scale=scales[1])
    rows = index_rows(run_measure().measurements)
    expected = {name: value for name, value in rows["ann_smile"].items() if type(value) is float}
    assert len(expected) > 100
    assert {name: rows["bob_smile"][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    for name in ("mouth_width", "left_mouth_corner_excursion"):
        assert rows["child_smile"][name] == pytest.approx(0.6 * expected[name], abs=0.02)


def test_measure_reports_reason_for_blank_values(writer, run_measure, tmp_path):
    x, y, _ = writer.template.vertices.T
    writer.add_scan("ann_neutral", scale=3000)
    writer.add_scan("ann_smile", writer.build_smile(8, 2), scale=5000)
    writer.add_scan("bob_neutral", visit="pre")
    writer.add_scan("bob_smile", writer.build_smile(), visit="post")
    writer.add_scan("cat_neutral")
    writer.add_scan("cat_smile", writer.build_smile(), valid=(x < 10) | (y > -30))
    writer.add_scan("dan_neutral", scale=3000)
    writer.add_scan("dan_smile", 1.1 * writer.build_smile())
    rows = index_rows(run_measure().measurements)
    for scan_id, blank_name, reason, measured_name in [
        ("ann_smile", "mouth_width", "unit of the scan is unknown", "nasolabial_angle"),
        ("dan_smile", "left_brow_excursion", "unit of the neutral scan", "mouth_width"),
        ("bob_smile", "movement_ratio", "no matched neutral scan", "mouth_width"),
        ("cat_smile", "left_cheek_movement", "not scanned", "right_cheek_movement"),
        ("cat_smile", "mouth_width", "not scanned", "left_brow_height"),
        ("cat_smile", "weak_side", "not scanned", "right_mouth_corner_excursion"),
    ]:
        row = rows[scan_id]
        (group,) = (text for text in row["blank_reasons"].split("; ") if blank_name in text.split())
        assert (row[blank_name], reason in group) == (None, True)
        assert row[measured_name] > 0
    assert rows["ann_smile"]["mouth_corner_excursion_ratio"] == pytest.approx(4, abs=0.05)
    assert not list(tmp_path.glob("out/maps/*/ann*"))


@pytest.mark.parametrize(("baseline", "sign"), [(None, 1), ("post", -1)])
def test_measure_computes_change_between_visits(writer, run_measure, tmp_path, baseline, sign):
    swelling = writer.deform("nose_tip", (0, 0, 3)) - writer.template.vertices
    for visit, right_mm, offsets in (("pre", 2, 0), ("post", 7, swelling)):
        writer.add_scan(f"ann_neutral_{visit}", writer.template.vertices + offsets, visit=visit)
        writer.add_scan(
            f"ann_smile_{visit}", writer.build_smile(8, right_mm) + offsets, visit=visit
        )
    result = run_measure(baseline=baseline)
    neutral, smile = result.changes
    assert smile["baseline_id"] == f"ann_smile_{baseline or 'pre'}"
    assert smile["right_mouth_corner_excursion"] == pytest.approx(5 * sign, abs=0.05)
    row = index_rows(result.measurements)[neutral["id"]]
    assert sign * row["left_nose_outward_change"] > 0.3  # its sides face sideways
    assert row["left_forehead_change"] < 0.05
    assert (tmp_path / f"out/maps/movement_change/{smile['id']}.ply").is_file()


@pytest.mark.parametrize(
    ("header", "labels", "baseline"),
    [
        ("Visit", ("Pre", "pre", "Post", "POST"), "PRE"),
        ("Time point", ("T1", "T1", "T2", "T2"), None),
        ("Date", ("2025-01-02",) * 2 + ("2025-03-01",) * 2, datetime.date(2025, 1, 2)),
        ("Session ID", (1, 1, 2, 2), 1),
        ("Scan date", ("30/12/24 9:05", "30/12/24 9:07", "14/01/25 8:00", "14/01/25 8:03"), None),
    ],
)
def test_measure_normalises_visit_headers_and_labels(writer, run_measure, header, labels, baseline):
    scans = {
        "ann_neutral_b": None,
        "ann_smile_b": writer.build_smile(8, 2),
        "ann_neutral_a": None,
        "ann_smile_a": writer.build_smile(8, 7),
    }
    for (scan_id, vertices), label in zip(scans.items(), labels, strict=True):
        writer.add_scan(scan_id, vertices, **{header: label})
    _, smile = run_measure(baseline=baseline, measurements=["movement"]).changes
    assert smile["baseline_id"] == "ann_smile_b"
    assert smile["right_mouth_corner_excursion"] == pytest.approx(5, abs=0.05)


def test_z_scores_use_other_subjects_of_same_stratum(writer, run_measure, tmp_path):
    sizes = np.array([0.9, 0.95, 1.0, 1.07])
    for index, size in enumerate(sizes):
        writer.add_scan(f"c{index}_neutral", scale=size, group="Control", sex="f")
    writer.add_scan("c0_neutral_repeat", scale=sizes[0], group="control", sex="f")
    writer.add_scan("c9_neutral", scale=1.2, group="control", sex="f", status="suspect")
    writer.add_scan("ann_neutral", scale=1.1, group="patient", sex="f")
    writer.add_scan("bob_neutral", group="patient", sex="m")
    options = {
        "measurements": ["anthropometry"],
        "reference_filter": {"group": "control"},
        "reference_by": ["sex"],
        "min_reference_size": 3,
    }
    rows = index_rows(run_measure(**options).z_scores)
    for scan_id, size, reference_sizes in (
        ("ann_neutral", 1.1, sizes),
        ("c3_neutral", 1.07, sizes[:3]),
    ):
        expected = (size - reference_sizes.mean()) / reference_sizes.std(ddof=1)
        assert rows[scan_id]["mouth_width"] == pytest.approx(expected, abs=1e-3)
    assert rows["ann_neutral"]["mouth_ratio"] is None
    assert "constant in the reference group" in rows["ann_neutral"]["blank_reasons"]
    assert rows["bob_neutral"]["mouth_width"] is None
    assert "has 0 subjects, fewer than 3" in rows["bob_neutral"]["blank_reasons"]
    table = (tmp_path / "out/measurements.csv").copy(tmp_path / "controls.csv")
    for reference in (table, writer.directory):
        assert index_rows(run_measure(reference=reference, **options).z_scores) == rows


def test_config_defines_distances_and_angles(writer, run_measure, tmp_path):
    writer.add_scan("ann_neutral")
    (tmp_path / "own.csv").write_text("name,x,y,z\nmole,0,-29.3,44.2\n")
    (tmp_path / "measure.toml").write_text(
        'points = "own.csv"\nmeasurements = []\n'
        '[distances]\nmole_to_eye = ["mole", "left_ex"]\n'
        '[angles]\neye_angle = ["left_ex", "mole", "right_eye_outer"]\n'
    )
    (row,) = run_measure(config=tmp_path / "measure.toml").measurements
    distance = np.linalg.norm([47.1, 29.3, 44.2])
    assert row["mole_to_eye"] == pytest.approx(distance, abs=0.1)
    assert row["eye_angle"] == pytest.approx(2 * np.degrees(np.arcsin(47.1 / distance)), abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distances": {"a": ["nose_tipp", "sn"]}}, "no point 'nose_tipp'.*nose_tip"),
        ({"distances": {"mouth_width": ["n", "sn"]}}, "two measurements .* 'mouth_width'"),
        ({"distances": {"A b": ["n", "sn"]}}, "lower-case"),
        ({"distances": {"id": ["n", "sn"]}}, "'id' is reserved"),
        ({"scales": {"movment": 5}}, "no map 'movment'"),
        ({"baseline": "pre"}, "no scan has a visit"),
        ({"reference_filter": {"grup": "a"}}, "no column 'grup'"),
        ({"reference_filter": {"group": "b"}}, "reference group is empty"),
    ],
)
def test_measure_rejects_invalid_setting(writer, run_measure, tmp_path, options, message):
    writer.add_scan("ann_neutral", group="a")
    with pytest.raises(fexframe.FexframeError, match=message):
        run_measure(**options)
    assert not (tmp_path / "out/measurements.csv").exists()


def test_plugin_error_keeps_other_values(writer, run_measure):
    @attrs.frozen
    class AdultOnlyMeasurement:
        def measure(self, face):
            if np.ptp(face.vertices[:, 0]) < 100:
                raise ValueError("too small")
            return [Quantity("one", 1, "ratio")]

    writer.add_scan("ann_neutral")
    writer.add_scan("child_neutral", scale=0.6)
    result = run_measure(extra_measurements=[AdultOnlyMeasurement()])
    assert [row["one"] for row in result.measurements] == [1, None]
    assert result.measurements[1]["mouth_width"] > 0
    assert "too small" in result.failures["child_neutral"]


def test_render_vertex_map_maps_positive_x_to_right_columns():
    template, scale = fexframe.load_template(), ColourScale(1, signed=True)
    values = np.sign(template.vertices[:, 0])
    image = render_vertex_map(template.vertices, template, values, scale).astype(int)
    redness = image[250, :, 0] - image[250, :, 2]
    assert redness[100] < -50 < 50 < redness[260]

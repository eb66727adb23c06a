"""Units, true size and tags propagate from the input scans to every output."""

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.data import stack_landmarks
from fexframe.errors import FexframeError
from fexframe.geometry.transforms import Similarity
from fexframe.io.landmarks import read_landmark_table, write_landmarks
from fexframe.io.tables import read_table
from fexframe.matching.scan_loading import apply_stated_unit
from fexframe.matching.settings import MatchSettings

HEAD = fexframe.load_template().face


def write_scan(directory, name, scale, extra_points=None):
    face = Similarity(scale=scale).transform_face(
        attrs.evolve(HEAD, landmarks=HEAD.landmarks | (extra_points or {}))
    )
    fexframe.write_mesh(directory / f"{name}.ply", face.mesh)
    write_landmarks(directory / f"{name}.csv", {name: face.landmarks})
    return directory / f"{name}.ply"


def test_match_and_export_preserve_size_units_tags_and_extra_points(tmp_path):
    write_scan(tmp_path, "infant", 0.058)
    write_scan(tmp_path, "adult", 0.001)
    template = write_scan(tmp_path, "model", 0.6, {"cheek": HEAD.mesh.vertices[100]})
    manifest = tmp_path / "scans.csv"
    manifest.write_text(
        "path,subject,landmarks,unit,group,status\n"
        "infant.ply,ann,infant.csv,,cleft,new\n"
        "adult.ply,bob,adult.csv,metres,control,\n"
    )
    output_path = tmp_path / "matched"
    fexframe.match(
        manifest, output_path, matcher="tps", template=template, runtime=fexframe.Runtime(1)
    )
    columns = ("status", "unit", "unit_assumed", "group", "source_status")
    assert [
        [row[name] for name in columns] for row in read_table(output_path / "matches.csv", ["id"])
    ] == [
        ["ok", "m", "false", "control", ""],
        ["ok", "cm", "true", "cleft", "new"],
    ]
    stored_template = fexframe.load_template(output_path / "template.npz")
    assert np.ptp(stored_template.vertices[:, 0]) == pytest.approx(0.6 * 151, rel=0.01)
    fexframe.export(output_path, tmp_path / "points.csv")
    rows = [row for row in read_table(tmp_path / "points.csv", ["id"]) if row["name"] == "cheek"]
    assert [(row["unit"], row["scan_unit"]) for row in rows] == [("mm", "m"), ("mm", "cm")]
    points = [[row.parse_number(axis) for axis in "xyz"] for row in rows]
    np.testing.assert_allclose(points, np.outer([1, 0.58], HEAD.mesh.vertices[100]), atol=0.5)


def test_animate_scan_preserves_infant_size(tmp_path):
    scan, output_path = write_scan(tmp_path, "infant", 0.58), tmp_path / "head.glb"
    output_path.write_text("user data")
    options = {"matcher": "tps", "subdivisions": 0, "picture": {"height": 64}}
    options["dataset"] = {"landmarks": tmp_path / "infant.csv"}
    with pytest.raises(FexframeError, match="--force"):
        fexframe.animate_scan(scan, output_path, **options)
    fexframe.animate_scan(scan, output_path, force=True, **options)
    assert np.ptp(fexframe.read_mesh(output_path).vertices[:, 1]) == pytest.approx(
        0.58 * 0.1986, rel=0.03
    )


def test_export_preserves_68_points(tmp_path):
    points = np.random.default_rng(0).normal(size=(68, 3)) * 30
    np.savetxt(tmp_path / "face.txt", points)
    fexframe.export(tmp_path / "face.txt", tmp_path / "face.tps")
    lines = (tmp_path / "face.tps").read_text().splitlines()
    assert lines[0] == "LM3=68"
    np.testing.assert_allclose(np.loadtxt(lines[1:69]), points)


def test_export_rejects_mixed_known_and_unknown_units(tmp_path):
    faces = {"a": HEAD.landmarks, "b": Similarity(scale=0.005).transform_landmarks(HEAD.landmarks)}
    write_landmarks(tmp_path / "in.csv", faces)
    with pytest.raises(FexframeError, match="unknown, such as 'b'"):
        fexframe.export(tmp_path / "in.csv", tmp_path / "out.csv")
    fexframe.export(tmp_path / "in.csv", tmp_path / "out.csv", own_units=True)
    last_row = read_table(tmp_path / "out.csv", ["id"])[-1]
    assert last_row["unit"] == "unknown"
    assert last_row.parse_number("y") == pytest.approx(stack_landmarks(faces["b"])[-1, 1])


def test_apply_stated_unit_sets_components_with_auto_unit(tmp_path):
    write_scan(tmp_path, "ann", 0.1)
    (tmp_path / "scans.csv").write_text("path,unit\nann.ply,cm\n")
    (record,) = fexframe.create("dataset", "scans", path=tmp_path / "scans.csv").records()
    crops = tuple(fexframe.create("preprocessor", "crop", unit=unit) for unit in ("auto", "m"))
    settings = MatchSettings(
        preprocessors=crops, landmarker=fexframe.create("landmarker", "profile"), unit="in"
    )
    resolved_settings = apply_stated_unit(record, settings)
    assert [
        component.unit
        for component in (*resolved_settings.preprocessors, resolved_settings.landmarker)
    ] == ["cm", "m", "cm"]


@attrs.frozen
class ScaledTemplateLandmarker:
    def locate(self, mesh):
        scale = np.ptp(mesh.vertices[:, 0]) / np.ptp(HEAD.mesh.vertices[:, 0])
        return Similarity(scale=scale).transform_landmarks(HEAD.landmarks)


@pytest.fixture
def manifest(tmp_path):
    """Return a manifest whose tag columns include names that landmark readers interpret."""
    write_scan(tmp_path, "ann", 1)
    write_scan(tmp_path, "bob", 0.001)
    (tmp_path / "scans.csv").write_text(
        "path,subject,unit,group,visit,frame,point,x,x1,shift_x\n"
        "ann.ply,ann,mm,=cleft,01,7,p,4,5,6\n"
        "bob.ply,bob,,control,02,8,q,4,5,6\n"
    )
    return tmp_path / "scans.csv"


def test_find_landmarks_writes_units_and_tags_in_scan_coordinates(manifest, tmp_path):
    output_path = tmp_path / "out" / "landmarks.csv"
    options = {"landmarker": ScaledTemplateLandmarker(), "runtime": fexframe.Runtime(1)}
    fexframe.find_landmarks(manifest, output_path, **options)
    cells = {
        (row["unit"], row["unit_assumed"], row["visit"]) for row in read_table(output_path, ["id"])
    }
    assert cells == {("mm", "false", "01"), ("m", "true", "02")}
    points = stack_landmarks(read_landmark_table(output_path)["bob"])
    np.testing.assert_allclose(1000 * points, stack_landmarks(HEAD.landmarks), atol=1e-3)


def test_export_writes_tags_and_units_in_every_format(manifest, tmp_path):
    options = {"landmarker": ScaledTemplateLandmarker(), "runtime": fexframe.Runtime(1)}
    fexframe.match(manifest, tmp_path / "matched", matcher="tps", **options)
    columns = ("id", "unit", "unit_assumed", "scan_unit", "group", "visit", "frame")
    for name, shapes in [("a.csv", False), ("b.csv", True), ("c.tps", False), ("d.tps", True)]:
        output_path = tmp_path / "out" / name
        fexframe.export(tmp_path / "matched", output_path, shapes=shapes)
        rows = read_table(output_path.with_name(name.replace(".tps", "_specimens.csv")), ["id"])
        assert {tuple(row[column] for column in columns) for row in rows} == {
            ("ann", "mm", "false", "mm", "=cleft", "01", "7"),
            ("bob", "mm", "true", "m", "control", "02", "8"),
        }
        points = list(read_landmark_table(output_path)["bob"].values())
        expected = HEAD.mesh.vertices if shapes else stack_landmarks(HEAD.landmarks)
        np.testing.assert_allclose(points, expected, atol=0.5)
    fexframe.export(tmp_path / "out" / "c.tps", tmp_path / "converted.csv")
    last_row = read_table(tmp_path / "converted.csv", ["id"])[-1]
    assert (last_row["unit"], last_row["group"]) == ("mm", "control")


def test_export_requires_force_to_replace_edited_file(tmp_path):
    source, output_path = write_scan(tmp_path, "ann", 1).with_suffix(".csv"), tmp_path / "out.tps"
    fexframe.export(source, output_path)
    exported_text = output_path.read_text()
    output_path.write_text(exported_text + "SCALE=2\n")
    with pytest.raises(FexframeError, match=r"out.tps \(edited\).*--force"):
        fexframe.export(source, output_path)
    assert output_path.read_text().endswith("SCALE=2\n")
    fexframe.export(source, output_path, force=True)
    assert output_path.read_text() == exported_text

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.geometry import Similarity, build_rotation_matrix, lengths
from fexframe.io.landmark_formats import parse_landmark_file
from fexframe.io.landmarks import write_landmarks
from fexframe.morphometrics import build_atlas
from fexframe.morphometrics.correspondence import label_aperture_sides
from fexframe.morphometrics.point_sets import build_standard_points


@pytest.mark.parametrize("suffix", [".csv", ".tps", ".mrk.json", ".fcsv"])
def test_landmarks_command_writes_points_in_scan_frame(writer, tmp_path, run_cli, suffix):
    pose, out = writer.add_scan("ann_neutral", scale=0.1), tmp_path / f"points{suffix}"
    assert run_cli("landmarks", writer.finish(), "-o", out, "--points", "farkas")[0] == 0
    (points,) = parse_landmark_file(out).values()
    assert len(points) == 35
    assert points[2][0] == ("" if suffix == ".tps" else "prn")
    expected = pose(writer.template.face.landmarks["nose_tip"])
    np.testing.assert_allclose(points[2][1], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["points", "points.mrk.json"])
def test_transfer_points_writes_one_slicer_file_per_scan(writer, tmp_path, name):
    writer.add_scan("ann_neutral")
    writer.add_scan("bob_neutral")
    result = fexframe.transfer_points(writer.finish(), tmp_path / name)
    assert result.path == tmp_path / "points"
    names = sorted(path.name for path in result.path.iterdir())
    assert names == ["ann_neutral.mrk.json", "bob_neutral.mrk.json"]


def test_transfer_points_flags_interpolated_points(writer, tmp_path, read_rows):
    writer.add_scan("ann_neutral", valid=writer.template.vertices[:, 1] < 11)
    fexframe.transfer_points(writer.finish(), tmp_path / "points.csv")
    rows = read_rows(tmp_path / "points.csv")
    assert [row["name"] for row in rows] == [f"ibug_{number}" for number in range(1, 69)]
    marked_names = [row["name"] for row in rows if row["interpolated"] == "true"]
    assert marked_names == [f"ibug_{number}" for number in range(18, 28)]


@pytest.mark.parametrize("placed_on", ["template", "id in the file", "option"])
def test_transfer_points_maps_user_points_to_each_scan(writer, tmp_path, placed_on):
    smile = writer.build_smile()
    first_pose = writer.add_scan("ann_neutral", scale=0.001)
    second_pose = writer.add_scan("bob_smile", smile)
    point = (Similarity() if placed_on == "template" else first_pose)(writer.template.vertices[153])
    face_id = "ann_neutral" if placed_on == "id in the file" else "face"
    write_landmarks(tmp_path / "own.csv", {face_id: {"Scar end": point}})
    result = fexframe.transfer_points(
        writer.finish(),
        points=tmp_path / "own.csv",
        placed_on="ann_neutral" if placed_on == "option" else None,
    )
    np.testing.assert_allclose(result.landmarks["bob_smile"]["Scar end"], second_pose(smile[153]))


def test_transfer_points_rejects_off_surface_point(writer, tmp_path):
    writer.add_scan("ann_neutral")
    write_landmarks(tmp_path / "own.csv", {"face": {"ear": np.array([0, -29.3, 64.2])}})
    with pytest.raises(fexframe.FexframeError, match=r"'ear' is 20 mm.*--placed-on"):
        fexframe.transfer_points(writer.finish(), points=tmp_path / "own.csv")


def test_transfer_points_reads_points_in_template_file_frame(writer, tmp_path):
    face = Similarity(build_rotation_matrix(90), np.ones(3), 0.1).transform_face(
        writer.template.face
    )
    fexframe.write_mesh(tmp_path / "face.ply", face.mesh)
    write_landmarks(tmp_path / "face.csv", {"face": face.landmarks})
    write_landmarks(tmp_path / "own.csv", {"face": {"mole": face.mesh.vertices[500]}})
    pose = writer.add_scan("ann_neutral")
    options = {"points": tmp_path / "own.csv", "template": tmp_path / "face.ply"}
    point = fexframe.transfer_points(writer.finish(), **options).landmarks["ann_neutral"]["mole"]
    np.testing.assert_allclose(point, pose(writer.template.vertices[500]), atol=1e-3)


@pytest.mark.parametrize("kind", ["subdivided", "reordered infant", "asymmetric"])
def test_standard_points_and_atlas_transfer_to_custom_template(kind):
    head, template, scale = fexframe.load_template(), fexframe.load_template(subdivisions=1), 1
    if kind != "subdivided":
        scale, vertices = 0.6, template.vertices.copy()
        vertices[:, 2] += (kind == "asymmetric") * np.maximum(vertices[:, 0] - 50, 0) / 20
        face = fexframe.Face(fexframe.Mesh(vertices, template.triangles[::-1]), head.face.landmarks)
        template = attrs.evolve(template, face=Similarity(scale=scale).transform_face(face))
    expected, actual = build_standard_points(head), build_standard_points(template)
    errors = actual.interpolate(template.vertices) / scale - expected.interpolate(head.vertices)
    assert lengths(errors).max() < 1.5
    lip_edges = actual.select(["sts", "sti"]).interpolate(label_aperture_sides(template))
    np.testing.assert_allclose(lip_edges, [1, -1])
    atlas = build_atlas(template)
    assert lengths(atlas.swap_sides(template.vertices) * (-1, 1, 1) - template.vertices).max() < 1.5
    for name, mask in build_atlas(head).regions.items():
        assert np.mean(atlas.regions[name][: len(mask)] == mask) > 0.97, name

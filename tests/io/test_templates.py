import numpy as np
import pytest

from fexframe.data import LANDMARKS, Face, stack_landmarks
from fexframe.errors import FexframeError
from fexframe.geometry.geodesics import Geodesics
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.landmarks import write_landmarks
from fexframe.io.meshes import write_mesh
from fexframe.io.templates import list_template_files, load_template, save_template

BUILT_IN = load_template()
TO_SCAN_FRAME = Similarity(build_rotation_matrix(70, -100, 20), np.array([0.3, -1.0, 2.0]), 0.001)


def write_face(directory, face):
    write_mesh(directory / "custom.ply", face.mesh)
    write_landmarks(directory / "custom.csv", {"custom": face.landmarks})
    return directory / "custom.ply"


def test_save_template_round_trips(tmp_path):
    save_template(load_template(subdivisions=1), tmp_path / "fine.npz")
    assert load_template(tmp_path / "fine.npz") == load_template(subdivisions=1)


def test_load_template_finds_landmark_file_case_insensitively(tmp_path):
    mesh_path, landmark_path = tmp_path / "face.ply", tmp_path / "Face.TPS"
    archive_path = tmp_path / "face.npz"
    write_mesh(str(mesh_path), BUILT_IN.face.mesh)
    write_landmarks(landmark_path, {"face": BUILT_IN.face.landmarks})
    assert list_template_files(mesh_path) == [mesh_path, landmark_path]
    assert list_template_files(archive_path) == [archive_path]
    save_template(load_template(str(mesh_path)), str(archive_path))
    vertices = load_template(str(archive_path)).vertices
    np.testing.assert_allclose(vertices, BUILT_IN.vertices, atol=1e-6)


def test_load_template_normalises_and_annotates_mesh(tmp_path):
    scales = np.array([1.06, 0.95, 1.0])
    landmarks = {name: point * scales for name, point in BUILT_IN.face.landmarks.items()}
    mesh = BUILT_IN.face.mesh.moved(BUILT_IN.vertices * scales)
    face = TO_SCAN_FRAME.transform_face(Face(mesh.reversed(), landmarks))
    template = load_template(write_face(tmp_path, face))
    np.testing.assert_allclose(template.vertices, mesh.vertices, atol=3)
    np.testing.assert_array_equal(template.triangles, BUILT_IN.triangles)
    assert template.feature_points == BUILT_IN.feature_points
    assert template.regions.keys() == BUILT_IN.regions.keys()
    for name in ("cranium", "upper_lip", "lower_lip", "left_upper_lid", "right_lower_lid"):
        np.testing.assert_array_equal(template.regions[name], BUILT_IN.regions[name])


def test_load_template_estimates_missing_landmarks(tmp_path):
    expected = BUILT_IN.face.landmarks
    subset = {name: expected[name] for name in ("left_eye_outer", "right_eye_outer", "nose_tip")}
    face = TO_SCAN_FRAME.transform_face(Face(BUILT_IN.face.mesh, subset))
    actual = load_template(write_face(tmp_path, face)).face.landmarks
    assert tuple(actual) == LANDMARKS
    np.testing.assert_allclose(stack_landmarks(actual), stack_landmarks(expected), atol=0.5)


def test_load_template_names_missing_landmark_file(tmp_path):
    write_mesh(tmp_path / "custom.ply", BUILT_IN.face.mesh)
    with pytest.raises(FexframeError, match=r"needs a landmark file.*custom\.csv"):
        load_template(tmp_path / "custom.ply")


def test_load_template_rejects_landmarks_in_another_frame(tmp_path):
    landmarks = TO_SCAN_FRAME.transform_landmarks(BUILT_IN.face.landmarks)
    with pytest.raises(FexframeError, match="are the units the same"):
        load_template(write_face(tmp_path, Face(BUILT_IN.face.mesh, landmarks)))


def test_load_template_rejects_mirrored_landmarks(tmp_path):
    landmarks = {name: point * (-1, 1, 1) for name, point in BUILT_IN.face.landmarks.items()}
    with pytest.raises(FexframeError, match="left and right"):
        load_template(write_face(tmp_path, Face(BUILT_IN.face.mesh, landmarks)))


def test_load_template_separates_lips_and_lids_in_another_topology(shared):
    template = load_template(shared / "data/template/face.obj")
    indices = template.feature_points
    assert indices.keys() == BUILT_IN.feature_points.keys()
    assert Geodesics(template.face.mesh).compute_distances(indices["2.2"])[indices["2.3"]] > 40
    assert indices["2.2"] in template.regions["upper_lip"]
    assert indices["2.3"] in template.regions["lower_lip"]
    assert indices["3.1"] in template.regions["left_upper_lid"]
    assert indices["3.4"] in template.regions["right_lower_lid"]
    for number, name in (("3.1", "left_eye_top"), ("8.2", "lower_lip_bottom"), ("9.3", "nose_tip")):
        offset = template.vertices[indices[number]] - template.face.landmarks[name]
        assert np.linalg.norm(offset) < 2

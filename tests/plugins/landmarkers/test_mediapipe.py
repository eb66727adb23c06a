import shutil

import pytest

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, Mesh
from fexframe.errors import ConfigError
from fexframe.geometry.transforms import Similarity, build_rotation_matrix

DETECTOR, FACE_MESH = "face_detection_short_range.tflite", "face_landmark.tflite"


@pytest.fixture
def mediapipe(shared):
    return create("landmarker", "mediapipe", models=shared / "data/mediapipe")


def test_locate_accepts_inverted_face_in_metres(mediapipe, built_in_faces, compute_errors):
    face, transform = (
        built_in_faces["happiness"],
        Similarity(build_rotation_matrix(roll=180), scale=0.001),
    )
    located_points = transform.invert().transform_landmarks(
        mediapipe.locate(transform.transform_mesh(face.mesh))
    )
    assert tuple(located_points) == LANDMARKS
    assert compute_errors(located_points, face.landmarks).mean() < 4


def test_locate_accepts_untextured_scan_of_either_winding(
    mediapipe, built_in_faces, compute_errors
):
    face = built_in_faces["neutral"]
    untextured_mesh = Mesh(face.mesh.vertices, face.mesh.triangles)
    located_points = mediapipe.locate(untextured_mesh)
    assert compute_errors(located_points, face.landmarks).mean() < 6
    assert compute_errors(mediapipe.locate(untextured_mesh.reversed()), located_points).max() < 0.2


def test_create_rejects_missing_and_corrupt_models(tmp_path):
    with pytest.raises(ConfigError, match="models' must be set"):
        create("landmarker", "mediapipe")
    with pytest.raises(ConfigError, match=f"{DETECTOR} does not exist"):
        create("landmarker", "mediapipe", models=tmp_path)
    (tmp_path / DETECTOR).write_text("<html>Not found</html>")
    with pytest.raises(ConfigError, match="not a TFLite model"):
        create("landmarker", "mediapipe", models=tmp_path)


def test_create_rejects_mismatched_model(shared, tmp_path):
    shutil.copy(shared / "data/mediapipe" / FACE_MESH, tmp_path / DETECTOR)
    with pytest.raises(ConfigError, match="not the model of that name"):
        create("landmarker", "mediapipe", models=tmp_path)


def test_create_reloads_replaced_model(shared, tmp_path):
    for name in (DETECTOR, FACE_MESH):
        shutil.copyfile(shared / "data/mediapipe" / name, tmp_path / name)
    create("landmarker", "mediapipe", models=tmp_path)
    shutil.copyfile(tmp_path / FACE_MESH, tmp_path / DETECTOR)
    with pytest.raises(ConfigError, match="not the model of that name"):
        create("landmarker", "mediapipe", models=tmp_path)

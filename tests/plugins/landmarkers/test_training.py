import numpy as np
import pytest

from fexframe.cli import main
from fexframe.components.factory import create
from fexframe.data import Mesh, stack_landmarks
from fexframe.errors import FexframeError
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.landmarks import write_landmarks
from fexframe.io.meshes import write_mesh
from fexframe.landmarks.training import train_landmarker
from fexframe_plugins.landmarkers.cascade.detector_training import train_detector
from fexframe_plugins.landmarkers.cascade.search import find_face

BRIDGE_OFFSET_MM = np.array([0, -6.0, 0])


@pytest.fixture
def training_paths(tmp_path, built_in_faces):
    """Untextured scans whose nose bridge is marked lower than usual; one has a point missing."""
    points = {}
    for name, face in built_in_faces.items():
        write_mesh(tmp_path / f"scans/{name}.ply", Mesh(face.mesh.vertices, face.mesh.triangles))
        points[name] = {
            **face.landmarks,
            "nose_bridge": face.landmarks["nose_bridge"] + BRIDGE_OFFSET_MM,
        }
    del points["surprise"]["nose_tip"]
    write_landmarks(tmp_path / "points.csv", points)
    return tmp_path / "scans", tmp_path / "points.csv"


def test_train_landmarker_learns_custom_point_definition(
    training_paths, built_in_faces, compute_errors, tmp_path, capsys
):
    model = tmp_path / "custom.npz"
    options = ["--landmarks", str(training_paths[1]), "-o", str(model), "--views", "100"]
    with pytest.raises(SystemExit) as exit_info:
        main(["train-landmarker", str(training_paths[0]), *options])
    assert exit_info.value.code == 1
    assert "surprise: 1 of the 17 points are missing" in capsys.readouterr().err

    face = built_in_faces["neutral"]
    located_points = create("landmarker", "cascade", model=model).locate(face.mesh)
    assert compute_errors(located_points, face.landmarks).mean() < 2.5
    assert (
        abs(
            located_points["nose_bridge"][1] - (face.landmarks["nose_bridge"] + BRIDGE_OFFSET_MM)[1]
        )
        < 2
    )


def test_train_landmarker_rejects_invalid_arguments(training_paths, built_in_faces, tmp_path):
    directory, points = training_paths
    original_bytes, model = points.read_bytes(), tmp_path / "custom.npz"
    with pytest.raises(FexframeError, match="would replace the input"):
        train_landmarker([directory], [points], points)
    assert points.read_bytes() == original_bytes
    with pytest.raises(FexframeError, match="would replace the input"):
        train_landmarker([directory], [points], directory)
    with pytest.raises(FexframeError, match="one for each"):
        train_landmarker([directory], [points, points], model)
    with pytest.raises(FexframeError, match="'mediapipe' cannot be trained"):
        train_landmarker([directory], [points], model, landmarker="mediapipe")

    landmarks = built_in_faces["neutral"].landmarks
    write_landmarks(points, {"neutral": {name: point / 1000 for name, point in landmarks.items()}})
    with pytest.raises(FexframeError, match=r"no scan is valid for training.*units"):
        train_landmarker(str(directory / "neutral.ply"), str(points), str(model))
    assert not model.exists()


def test_train_detector_locates_rotated_face(built_in_faces):
    dataset = create("dataset", "people", subjects=1, expressions=["happiness"], landmarks=True)
    model = train_detector(
        [record.scan for record in dataset.records()], 60, np.random.default_rng(0)
    )
    face = Similarity(build_rotation_matrix(20, -10, 140)).transform_face(built_in_faces["neutral"])
    candidate = find_face(face.mesh, model)
    assert lengths(candidate.pose(stack_landmarks(face.landmarks)) - candidate.points).mean() < 4

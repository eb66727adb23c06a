import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, Mesh
from fexframe.errors import ScanError
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.meshes import read_mesh
from fexframe.io.tables import read_table

TENTH_OF_PUPIL_DISTANCE = 6.3


@pytest.fixture
def neutral(built_in_faces):
    return built_in_faces["neutral"]


def locate_landmarks(mesh):
    return create("landmarker", "profile").locate(mesh)


def test_locate_returns_all_landmarks(neutral, compute_errors):
    located_points = locate_landmarks(neutral.mesh)
    assert tuple(located_points) == LANDMARKS
    assert compute_errors(located_points, neutral.landmarks).max() < TENTH_OF_PUPIL_DISTANCE
    assert compute_errors(located_points, neutral.landmarks).mean() < 2.5


@pytest.mark.parametrize("angles", [(0, 0, 15), (0, 0, -15), (12, 0, 0), (-12, 0, 8)])
def test_locate_corrects_roll_and_yaw_in_scan_unit(neutral, compute_errors, angles):
    transformed_face = Similarity(
        build_rotation_matrix(*angles), np.array([0.3, -0.1, -1.5]), 0.001
    ).transform_face(neutral)
    assert (
        compute_errors(locate_landmarks(transformed_face.mesh), transformed_face.landmarks).mean()
        * 1000
        < 2.5
    )


def test_locate_tolerates_spikes_noise_and_holes(neutral, compute_errors):
    rng, vertices = np.random.default_rng(0), neutral.mesh.vertices.copy()
    hole_mask = lengths(vertices - neutral.landmarks["left_eye_top"] - (0, 15, 3)) < 6
    vertices[:, 2] += rng.normal(0, 0.15, len(vertices))
    vertices[::401, 2] += rng.normal(0, 40, len(vertices[::401]))
    noisy_mesh = neutral.mesh.moved(vertices).keeping(~hole_mask[neutral.mesh.triangles].any(1))
    assert (
        compute_errors(locate_landmarks(noisy_mesh), neutral.landmarks).max()
        < TENTH_OF_PUPIL_DISTANCE
    )


@pytest.mark.parametrize("angles", [(50, 0, 0), (180, 0, 0), (0, 90, 0), (0, 0, 90), (0, 0, 180)])
def test_locate_rejects_non_frontal_scan(neutral, angles):
    with pytest.raises(ScanError, match="frontal"):
        locate_landmarks(Similarity(build_rotation_matrix(*angles)).transform_mesh(neutral.mesh))


def test_locate_rejects_absent_or_uniform_texture(neutral):
    with pytest.raises(ScanError, match="no colour"):
        locate_landmarks(Mesh(neutral.mesh.vertices, neutral.mesh.triangles))
    with pytest.raises(ScanError, match="irises"):
        locate_landmarks(attrs.evolve(neutral.mesh, textures=(np.full((8, 8, 3), 150, np.uint8),)))


def test_locate_is_accurate_on_real_scan_with_hair(shared, compute_errors):
    directory = shared / "data/real/james"
    rows = read_table(directory / "expected_landmarks.csv", ["name", "x", "y", "z"])
    expected = {row["name"]: [row.parse_number(axis) for axis in "xyz"] for row in rows}
    assert (
        compute_errors(locate_landmarks(read_mesh(directory / "james.obj")), expected).mean() < 3.5
    )

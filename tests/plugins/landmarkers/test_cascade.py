import attrs
import numpy as np
import pytest
import trimesh

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, Mesh, stack_landmarks
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.archive import Format
from fexframe.io.landmarks import read_landmarks
from fexframe.io.meshes import read_mesh


def locate_landmarks(mesh, **options):
    return create("landmarker", "cascade", **options).locate(mesh)


def remove_colour(mesh):
    return Mesh(mesh.vertices, mesh.triangles)


def concatenate_meshes(mesh, second_mesh):
    triangles = np.vstack([mesh.triangles, second_mesh.triangles + len(mesh.vertices)])
    return Mesh(np.vstack([mesh.vertices, second_mesh.vertices]), triangles)


@pytest.fixture
def face(built_in_faces):
    return built_in_faces["neutral"]


@pytest.mark.parametrize("expression", ["neutral", "happiness", "surprise"])
def test_locate_returns_all_points_on_surface(built_in_faces, compute_errors, expression):
    face = built_in_faces[expression]
    located_points = locate_landmarks(face.mesh)
    assert tuple(located_points) == LANDMARKS
    assert compute_errors(located_points, face.landmarks).mean() < 2
    assert compute_errors(located_points, face.landmarks).max() < 5
    points = stack_landmarks(located_points)
    closest_points = nearest_anchors(points, face.mesh).on(face.mesh.vertices)
    np.testing.assert_allclose(points, closest_points, atol=1e-6)


def test_locate_is_deterministic_and_invariant_to_winding(face, compute_errors):
    first = locate_landmarks(face.mesh)
    assert compute_errors(locate_landmarks(face.mesh), first).max() == 0
    assert compute_errors(locate_landmarks(face.mesh.reversed()), first).max() < 0.05


@pytest.mark.parametrize(
    ("angles", "scale"),
    [
        ((180, 0, 0), 1),
        ((0, 0, 180), 0.1),
        ((0, 90, 0), 0.001),
        ((70, -130, 40), 1 / 25.4),
        ((-100, 20, 250), 0.0047),
        ((10, 200, 95), 170),
    ],
)
def test_locate_is_invariant_to_pose_and_unit(face, compute_errors, angles, scale):
    transform = Similarity(
        build_rotation_matrix(*angles), scale * np.array([4e4, -700, 1500]), scale
    )
    located_points = transform.invert().transform_landmarks(
        locate_landmarks(transform.transform_mesh(face.mesh))
    )
    assert compute_errors(located_points, locate_landmarks(face.mesh)).mean() < 0.3


def test_locate_swaps_sides_of_mirrored_scan(face):
    flip = np.array([-1, 1, 1])
    located_points = locate_landmarks(face.mesh.moved(face.mesh.vertices * flip))
    assert (
        np.linalg.norm(located_points["left_eye_outer"] - face.landmarks["right_eye_outer"] * flip)
        < 5
    )


def test_locate_accepts_untextured_scan_and_ignores_uniform_colour(face, compute_errors):
    located_points = locate_landmarks(remove_colour(face.mesh))
    assert compute_errors(located_points, face.landmarks).mean() < 3
    grey = np.full(face.mesh.vertices.shape, 180, np.uint8)
    assert (
        compute_errors(
            locate_landmarks(attrs.evolve(remove_colour(face.mesh), colours=grey)), located_points
        ).max()
        == 0
    )
    assert compute_errors(locate_landmarks(face.mesh, colour=False), located_points).max() == 0
    assert compute_errors(locate_landmarks(face.mesh), located_points).max() > 0


def test_locate_treats_vertex_colours_as_texture(face, compute_errors):
    mesh, (texture,) = face.mesh, face.mesh.textures
    column, row = ((mesh.uv * (1, -1) + (0, 1)) * (np.array(texture.shape[1::-1]) - 1)).T
    colours = np.zeros(mesh.vertices.shape, np.uint8)
    colours[mesh.triangles.T] = texture[row.round().astype(int), column.round().astype(int)]
    assert (
        compute_errors(
            locate_landmarks(attrs.evolve(remove_colour(mesh), colours=colours)),
            locate_landmarks(mesh),
        ).mean()
        < 1
    )


def test_locate_tolerates_spikes_holes_and_unwelded_triangles(face, compute_errors):
    rng = np.random.default_rng(0)
    vertices = face.mesh.vertices.copy()
    spike_indices = rng.choice(len(vertices), 40)
    vertices[spike_indices, 2] += rng.normal(0, 30, 40)
    mesh = face.mesh.moved(vertices).keeping(rng.random(len(face.mesh.triangles)) > 0.05)
    corners = mesh.vertices[mesh.triangles].reshape(-1, 3)
    unshared_triangles = np.arange(len(corners)).reshape(-1, 3)
    unwelded_mesh = attrs.evolve(
        mesh, vertices=np.vstack([corners, [0, 0, -1e9]]), triangles=unshared_triangles
    )
    assert compute_errors(locate_landmarks(unwelded_mesh), locate_landmarks(face.mesh)).mean() < 1


def test_locate_tolerates_tight_crop(face, compute_errors):
    is_near = np.linalg.norm(face.mesh.vertices - face.landmarks["nose_tip"], axis=1) < 78
    cropped_mesh = face.mesh.keeping(is_near[face.mesh.triangles].all(1))
    assert compute_errors(locate_landmarks(cropped_mesh), locate_landmarks(face.mesh)).mean() < 1


def test_locate_ignores_background_plane(face, compute_errors):
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 900.0
    background = Mesh(corners + face.landmarks["nose_tip"] - (0, 0, 260), [[0, 1, 2], [0, 2, 3]])
    assert (
        compute_errors(
            locate_landmarks(concatenate_meshes(face.mesh, background)),
            locate_landmarks(remove_colour(face.mesh)),
        ).mean()
        < 0.3
    )


def test_locate_selects_one_of_two_faces(face, compute_errors):
    translation = Similarity(translation=np.array([210.0, 0, 0]))
    located_points = locate_landmarks(
        concatenate_meshes(face.mesh, translation.transform_mesh(face.mesh))
    )
    expected_sets = (face.landmarks, translation.transform_landmarks(face.landmarks))
    assert min(compute_errors(located_points, points).mean() for points in expected_sets) < 3


def build_hand():
    parts = [trimesh.creation.icosphere(3).apply_scale((45, 15, 52))]
    for finger, length in enumerate((60, 75, 80, 72)):
        bone = trimesh.creation.capsule(length, 9, count=(8, 8)).subdivide().subdivide()
        parts.append(bone.apply_translation((20 * finger - 30, 0, 40 + length / 2)))
    combined_mesh = trimesh.util.concatenate(parts)
    return Mesh(combined_mesh.vertices, combined_mesh.faces)


def build_sphere(roughness=0.0):
    sphere = trimesh.creation.icosphere(4, 90)
    radii = np.random.default_rng(0).normal(1, roughness, (len(sphere.vertices), 1))
    return Mesh(sphere.vertices * radii, sphere.faces)


NON_FACE_BUILDERS = {
    "ball": build_sphere,
    "noise": lambda: build_sphere(0.05),
    "hand": build_hand,
    "plane": lambda: Mesh(
        [[0, 0, 0], [200, 0, 0], [200, 200, 0], [0, 200, 0]], [[0, 1, 2], [0, 2, 3]]
    ),
    "line": lambda: Mesh([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]]),
}


@pytest.mark.parametrize("mesh_name", NON_FACE_BUILDERS)
def test_locate_rejects_mesh_without_face(mesh_name):
    with pytest.raises(ScanError, match="no face found"):
        locate_landmarks(NON_FACE_BUILDERS[mesh_name]())


def test_create_rejects_invalid_model(tmp_path):
    path = tmp_path / "model.npz"
    with pytest.raises(FexframeError, match="does not exist"):
        create("landmarker", "cascade", model=path)
    Format("gallery", 1).write(path, {})
    with pytest.raises(FexframeError, match="contains a gallery"):
        create("landmarker", "cascade", model=path)


def test_locate_is_accurate_on_rotated_real_scans(shared, compute_errors):
    mean_errors = []
    for name, mm_per_unit in (("james", 1), ("lee_perry_smith", 1000), ("untextured", 1)):
        directory = shared / "data/real" / name
        transform = Similarity(
            build_rotation_matrix(130, 75, -20), np.array([9.0, 9, 9]), mm_per_unit / 25.4
        )
        located_points = locate_landmarks(
            transform.transform_mesh(read_mesh(next(directory.glob("*.obj"))))
        )
        expected = transform.transform_landmarks(
            read_landmarks(directory / "expected_landmarks.csv")
        )
        mean_errors.append(compute_errors(located_points, expected).mean() * 25.4)
    assert max(mean_errors) < 4
    assert np.mean(mean_errors) < 3

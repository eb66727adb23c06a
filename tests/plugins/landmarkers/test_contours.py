import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, Mesh, stack_landmarks
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.surface import build_adjacency_matrix
from fexframe_plugins.datasets.people.scanner import simulate_scan
from fexframe_plugins.datasets.people.subject import generate_subject, get_animator

CONTOUR_NAMES = [f"ibug_{number}" for number in (*range(7, 12), *range(18, 69))]
MOUTH_NAMES = LANDMARKS[13:]


def locate_contours(mesh):
    return create("landmarker", "cascade").locate_with_contours(mesh)


def compute_distance(points, first, second):
    return np.linalg.norm(points[first] - points[second])


def smooth_without_colour(mesh):
    """Laplacian smoothing, as the software of a structured-light scanner applies."""
    edges = np.column_stack([mesh.triangles.ravel(), np.roll(mesh.triangles, 1, 1).ravel()])
    neighbours, vertices = build_adjacency_matrix(edges, len(mesh.vertices)), mesh.vertices
    counts = np.maximum(neighbours @ np.ones((len(vertices), 1)), 1)
    for _ in range(3):
        vertices = (vertices + neighbours @ vertices / counts) / 2
    return Mesh(vertices, mesh.triangles)


def test_contour_points_are_ordered_and_on_surface(built_in_faces):
    mesh = built_in_faces["neutral"].mesh
    located_points = locate_contours(mesh)
    assert list(located_points) == [*LANDMARKS, *CONTOUR_NAMES]
    points = stack_landmarks(located_points, located_points)
    np.testing.assert_allclose(points, nearest_anchors(points, mesh).on(mesh.vertices), atol=1e-6)
    for first, last in ((7, 11), (18, 27), (32, 36), (37, 40), (43, 46), (49, 55), (61, 65)):
        assert (np.diff([located_points[f"ibug_{n}"][0] for n in range(first, last + 1)]) > 0).all()


def test_contour_points_outside_boundary_are_omitted(built_in_faces):
    face = built_in_faces["neutral"]
    is_kept = face.mesh.vertices[:, 1] > face.landmarks["lower_lip_bottom"][1] - 8
    located_points = locate_contours(face.mesh.keeping(is_kept[face.mesh.triangles].all(1)))
    assert "ibug_9" not in located_points
    assert {*LANDMARKS, "ibug_58"} <= located_points.keys()


@pytest.mark.parametrize("preprocess", [lambda mesh: mesh, smooth_without_colour])
def test_inner_lip_distance_separates_closed_and_open_mouth(built_in_faces, preprocess):
    closed_points, open_points = (
        locate_contours(preprocess(built_in_faces[name].mesh)) for name in ("neutral", "surprise")
    )
    assert compute_distance(closed_points, "ibug_63", "ibug_67") < 2.5
    assert compute_distance(open_points, "ibug_63", "ibug_67") > 8


@pytest.mark.parametrize("preprocess", [lambda mesh: mesh, smooth_without_colour])
def test_lid_distance_separates_closed_and_open_eye(preprocess):
    neutral = generate_subject(0, 0).neutral
    head = get_animator().pose(neutral, {"close_t_l_eyelid": 1024})
    expected = transfer_landmarks(neutral.template, head.vertices)
    assert compute_distance(expected, "left_eye_top", "left_eye_bottom") < 2
    located_points = locate_contours(preprocess(simulate_scan(head, np.random.default_rng(0))))
    assert compute_distance(located_points, "left_eye_top", "left_eye_bottom") < 3
    assert compute_distance(located_points, "right_eye_top", "right_eye_bottom") > 5


def test_locate_finds_protruded_lips_without_colour(built_in_faces, compute_errors):
    face = built_in_faces["neutral"]
    centre = stack_landmarks(face.landmarks, MOUTH_NAMES).mean(0)

    def apply_pout(points):
        offsets = points - centre
        weights = np.exp(-0.5 * ((offsets / (24, 15, 40)) ** 2).sum(-1, keepdims=True))
        return points + weights * (offsets * (-0.5, 0.15, 0) + (0, 0, 10))

    mesh = smooth_without_colour(face.mesh.moved(apply_pout(face.mesh.vertices)))
    expected = {name: apply_pout(face.landmarks[name]) for name in MOUTH_NAMES}
    assert compute_errors(locate_contours(mesh), expected).mean() < 3


@pytest.mark.parametrize("gain", [0.08, 3.0])
def test_extreme_exposure_error_is_bounded_by_untextured_error(
    built_in_faces, compute_errors, gain
):
    face = built_in_faces["happiness"]
    texture = (face.mesh.textures[0] * gain).clip(0, 255).astype(np.uint8)
    exposed_error, shape_error = (
        compute_errors(locate_contours(attrs.evolve(face.mesh, textures=(image,))), face.landmarks)
        for image in (texture, np.zeros_like(texture))
    )
    assert exposed_error.mean() < shape_error.mean() + 0.1

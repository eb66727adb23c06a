"""The `flow` matcher with creases, extreme exposure, occluders, contour points and no neutral."""

import attrs
import cv2
import numpy as np
import pytest

from fexframe import Face, Mesh, Registered, create, load_template
from fexframe.data import LANDMARKS
from fexframe.geometry.grids import triangulate_grid
from fexframe.geometry.surface import lengths
from fexframe_plugins.matchers.flow.prior import load_prior, transfer_prior

FLOW = create("matcher", "flow")


def match_template(face):
    return FLOW.match(Registered.of_template(load_template()), face)


def edit_texture(scan, edit):
    mesh = scan.face.mesh
    texture = edit(mesh.textures[0].astype(float)).clip(0, 255).astype(np.uint8)
    return scan.replace_mesh(attrs.evolve(mesh, textures=(texture,)))


def compute_match_error(source, target):
    result = FLOW.match(source.get_true_match(), target.face)
    return target.compute_error(result.vertices, result.supported)


def test_match_ignores_crease_shadows(scans):
    def add_creases(texture):
        rows, columns = np.indices(texture.shape[:2]) / len(texture)
        phases = 50 * np.pi * rows + 2 * np.sin(12 * columns)
        depths = 0.3 * np.exp(-(((rows - 0.3) / 0.15) ** 2))
        return texture * (1 - depths * np.cos(phases) ** 10)[..., None]

    assert compute_match_error(scans[0], edit_texture(scans[1], add_creases)) < 0.25


@pytest.mark.parametrize("gain", [0.02, 5])
def test_extreme_exposure_error_is_bounded_by_untextured_error(scans, gain):
    rng = np.random.default_rng(0)
    target = edit_texture(
        scans[1], lambda texture: gain * texture + rng.normal(0, 2, texture.shape)
    )
    untextured_error = compute_match_error(scans[0], scans[1].remove_colour())
    assert compute_match_error(scans[0], target) < 1.05 * untextured_error


def test_match_preserves_static_skin_without_colour(scans):
    neutral, rng = scans[0].remove_colour(), np.random.default_rng(0)
    mesh = neutral.face.mesh
    landmarks = {name: p + rng.normal(0, 0.7, 3) for name, p in neutral.face.landmarks.items()}
    face = Face(mesh.moved(mesh.vertices + rng.normal(0, 0.03, mesh.vertices.shape)), landmarks)
    assert compute_match_error(neutral, attrs.evolve(neutral, face=face)) < 0.3


def test_template_match_locates_chin_of_open_mouth(scans):
    vertices = load_template().vertices
    chin_mask = lengths(vertices - vertices[load_template().feature_points["2.10"]]) < 20
    neutral_error, surprised_error = (
        scan.compute_error(match_template(scan.face).vertices, chin_mask) for scan in scans
    )
    assert surprised_error < neutral_error + 1


@pytest.mark.parametrize("has_neutral", [True, False])
def test_match_ignores_mouth_landmarks_on_chin_crease(scans, has_neutral):
    scan = scans[0].remove_colour()
    vertices, landmarks = scan.face.mesh.vertices, dict(scan.face.landmarks)
    for name in (name for name in LANDMARKS if "mouth" in name or "lip" in name):
        landmarks[name] = vertices[lengths(vertices - landmarks[name] + (0, 16, 0)).argmin()]
    face = Face(scan.face.mesh, landmarks)
    result = FLOW.match(scan.get_true_match(), face) if has_neutral else match_template(face)
    indices = load_template().regions["lips"]
    assert lengths(result.vertices - scan.truth)[indices].mean() < 3


def test_match_accepts_non_neutral_source(scans):
    assert compute_match_error(scans[1], scans[0]) < 0.3


@pytest.mark.parametrize("has_neutral", [True, False])
def test_match_marks_tube_occlusion_unsupported(scans, has_neutral):
    scan = scans[0].remove_colour()
    mesh, start = scan.face.mesh, scan.truth[load_template().feature_points["2.3"]]
    distances, angles = np.meshgrid(np.linspace(-5, 50, 40), np.linspace(0, 2 * np.pi, 24))
    axis, normal = np.array([0, -0.8, 0.6]), np.array([0, 0.6, 0.8])
    offsets = np.outer(np.cos(angles), (6, 0, 0)) + np.outer(np.sin(angles), 6 * normal)
    tube = start + np.outer(distances, axis) + offsets
    triangles = len(mesh.vertices) + triangulate_grid(np.arange(len(tube)).reshape(angles.shape))
    face = scan.replace_mesh(
        Mesh(np.vstack([mesh.vertices, tube]), np.vstack([mesh.triangles, triangles]))
    ).face
    result = FLOW.match(scan.get_true_match(), face) if has_neutral else match_template(face)
    index = load_template().feature_points["8.2"]
    assert not result.supported[index]
    assert abs(result.vertices[index, 2] - scan.truth[index, 2]) < 2


def test_match_marks_untextured_hair_unsupported(scans):
    scan = scans[0].remove_colour()
    vertices = scan.face.mesh.vertices.copy()
    vertices[(vertices[:, 1] > 42) & (np.abs(vertices[:, 0] - 15) < 20), 2] += 7
    result = match_template(scan.replace_mesh(scan.face.mesh.moved(vertices)).face)
    x, y, _ = result.vertices.T
    assert result.supported[(y > 47) & (np.abs(x - 15) < 15)].mean() < 0.1
    assert result.supported[(y > 20) & (y < 35) & (np.abs(x) < 45)].mean() > 0.9


def test_match_marks_dark_hair_unsupported_and_keeps_brows(scans):
    mesh = scans[0].face.mesh

    def paint_hair(texture):
        x, y, _ = mesh.vertices[mesh.triangles].mean(1).T
        is_dark = (y > 45) | ((np.abs(y - 20) < 4) & (np.abs(np.abs(x) - 30) < 15))
        pixels = np.abs(mesh.uv[is_dark] - (0, 1)) * texture.shape[1::-1]
        for triangle in pixels.round().astype(np.int32):
            cv2.fillConvexPoly(texture, triangle, (15, 10, 10))
        return texture

    result = match_template(edit_texture(scans[0], paint_hair).face)
    x, y, _ = result.vertices.T
    assert not result.supported[y > 50].any()
    assert result.supported[(y > 15) & (y < 38) & (np.abs(x) < 45)].mean() > 0.9


def test_transfer_prior_preserves_lips_and_lids_after_subdivision():
    head, subdivided = load_template(), load_template(subdivisions=1)
    expected, actual = (
        transfer_prior(load_prior(), template).blendshapes for template in (head, subdivided)
    )
    indices = np.r_[head.regions["lips"], head.regions["lids"]]
    assert np.abs(actual[indices] - expected[indices]).max() < 1.5

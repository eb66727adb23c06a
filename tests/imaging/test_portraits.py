import cv2
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Mesh
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.imaging.portraits import (
    PORTRAIT_EYE_PIXELS,
    build_portrait_camera,
    compute_eye_centres,
    crop_portrait,
    render_portraits,
)

SCAN_KEY = ("person001", "neutral")


@pytest.mark.parametrize("angles", [(0, 0, 0), (25, -10, 15)])
def test_portrait_camera_projects_eyes_to_fixed_pixels(normalised_faces, angles):
    landmarks = normalised_faces[SCAN_KEY].landmarks
    camera = build_portrait_camera(landmarks, build_rotation_matrix(*angles))
    eye_pixels = camera.project(compute_eye_centres(landmarks))[:, :2]
    assert eye_pixels == pytest.approx(PORTRAIT_EYE_PIXELS)


@pytest.mark.parametrize(("angle", "scale"), [(0, 1), (20, 6)])
def test_crop_portrait_matches_rendered_portrait(normalised_faces, synthetic_photos, angle, scale):
    photo, eyes = synthetic_photos[SCAN_KEY]
    matrix = cv2.getRotationMatrix2D((100, 110), angle, 1) * scale
    warped_photo = cv2.warpAffine(photo, matrix, (200 * scale, 220 * scale))
    actual = crop_portrait(warped_photo, eyes @ matrix[:, :2].T + matrix[:, 2])
    renderers = [create("renderer", "texture")]
    [expected] = render_portraits(normalised_faces[SCAN_KEY], renderers).values()
    assert actual.shape == expected.shape == (80, 64, 3)
    assert np.abs(actual - expected)[10:65, 12:52].mean() < 0.01


def test_render_portraits_excludes_background_at_silhouette(normalised_faces):
    landmarks = normalised_faces[SCAN_KEY].landmarks
    offsets = np.array([[-30, 0, 40], [0, -50, 40], [30, 7, 40]])
    face = Face(Mesh(compute_eye_centres(landmarks).mean(0) + offsets, [[0, 1, 2]]), landmarks)
    [depth] = render_portraits(face, [create("renderer", "depth")]).values()
    assert np.unique(depth.round(2)).tolist() == [0, 40]

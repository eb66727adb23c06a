import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from fexframe.components.factory import create
from fexframe.errors import FexframeError, ScanError
from fexframe.io.archive import Format
from fexframe.io.images import read_image

PHOTO_KEY = ("person001", "neutral")
EXIF_ORIENTATION_TAG = 0x0112


@pytest.fixture(params=["cascade", "mediapipe"])
def eye_finder(request):
    if request.param == "cascade":
        return create("landmarker", "cascade")
    models = request.getfixturevalue("shared") / "data/mediapipe"
    return create("landmarker", "mediapipe", models=models)


def compute_relative_error(actual, expected):
    distances = np.linalg.norm(actual - expected, axis=1)
    return distances.max() / np.linalg.norm(expected[1] - expected[0])


def test_eyes_locates_synthetic_subjects(eye_finder, synthetic_photos):
    for image, expected in synthetic_photos.values():
        assert compute_relative_error(eye_finder.eyes(image), expected) < 0.08


def test_eyes_locates_rotated_face(eye_finder, synthetic_photos):
    image, eyes = synthetic_photos[PHOTO_KEY]
    matrix = cv2.getRotationMatrix2D((100, 110), 28, 1) + np.array([[0, 0, 150], [0, 0, 60]])
    actual = eye_finder.eyes(cv2.warpAffine(image, matrix, (480, 360), borderValue=(255,) * 3))
    assert compute_relative_error(actual, eyes @ matrix[:, :2].T + matrix[:, 2]) < 0.08


def test_eyes_follows_exif_orientation(eye_finder, synthetic_photos, tmp_path):
    image, expected = synthetic_photos[PHOTO_KEY]
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 6
    Image.fromarray(np.rot90(image)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    actual = eye_finder.eyes(read_image(tmp_path / "phone.jpg"))
    assert compute_relative_error(actual, expected) < 0.08


def test_eyes_rejects_zero_or_several_faces(eye_finder, synthetic_photos):
    image = synthetic_photos[PHOTO_KEY][0]
    noise = np.random.default_rng(0).integers(0, 255, (120, 120, 3), np.uint8)
    rotated_images = image[::-1].copy(), np.rot90(image).copy()
    for invalid_image in (noise, np.zeros((1, 1, 3), np.uint8), *rotated_images):
        with pytest.raises(ScanError, match="no upright"):
            eye_finder.eyes(invalid_image)
    with pytest.raises(ScanError, match="2 faces"):
        eye_finder.eyes(np.hstack([image, synthetic_photos["person002", "neutral"][0]]))


def test_eyes_locates_held_out_real_subjects(shared):
    eye_finder = create("landmarker", "cascade")
    for directory in sorted((shared / "data/heads/people").iterdir())[50:58]:
        expected = np.load(directory / "head.npz")["points"][[[18, 22], [23, 27]]].mean(1)
        actual = eye_finder.eyes(read_image(directory / "neutral.jpg"))
        assert compute_relative_error(actual, expected) < 0.04


def test_eyes_imports_no_scan_modules(photo_table):
    script = (
        "import sys, fexframe\n"
        "from fexframe.io.images import read_image\n"
        "fexframe.create('landmarker', 'cascade').eyes(read_image(sys.argv[1]))\n"
        "print(*sys.modules)"
    )
    photo = photo_table.with_name("person001_neutral.png")
    modules = set(subprocess.check_output([sys.executable, "-c", script, photo], text=True).split())
    assert "cv2" in modules
    assert not modules & {"numba", "scipy", "fexframe_plugins.landmarkers.cascade.model"}


def test_cascade_rejects_damaged_eye_model(tmp_path):
    Format("eye model", 1).write(tmp_path / "eyes.npz", {})
    with pytest.raises(FexframeError, match="damaged"):
        create("landmarker", "cascade", eye_model=tmp_path / "eyes.npz")

"""Paper B's portraits: frontal images of 64 x 80 pixels with the eyes at fixed coordinates.

An eye's position is the midpoint of its two corners, which is independent of gaze.
"""

import copy
from collections.abc import Iterable

import cv2
import numpy as np

from fexframe.components.validation import render_validated_image
from fexframe.data import Array, Face, Image, Landmarks, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.camera import Camera
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.imaging.crops import crop_aligned_to_eyes
from fexframe.kinds import Renderer

PORTRAIT_SIZE = (64, 80)
"""Width and height, in pixels."""

PORTRAIT_EYE_PIXELS = np.array([[15.5, 25.5], [47.5, 25.5]])
"""The column and row of the subject's right eye, then of the left eye."""

EYE_CORNERS = ("right_eye_inner", "right_eye_outer", "left_eye_inner", "left_eye_outer")

_OVERSAMPLING = 4


def compute_eye_centres(landmarks: Landmarks) -> Array:
    """Return the (2, 3) midpoints of the eye corners in `landmarks`: right eye, then left eye."""
    return np.asarray(stack_landmarks(landmarks, EYE_CORNERS).reshape(2, 2, -1).mean(1))


def build_portrait_camera(landmarks: Landmarks, rotation: Array | None = None) -> Camera:
    """Return the camera that projects the eyes of `landmarks` to `PORTRAIT_EYE_PIXELS`.

    `landmarks` are in the canonical frame; the (3, 3) `rotation` is applied to them first.
    """
    rotation = np.eye(3) if rotation is None else rotation
    eyes = compute_eye_centres(landmarks)
    dx, dy, _ = rotation @ (eyes[1] - eyes[0])
    if not (eye_distance := float(np.hypot(dx, dy))) > 0:
        raise ScanError(f"the projected distance between the eyes must be > 0, got {eye_distance}")
    rotation = build_rotation_matrix(roll=-np.degrees(np.arctan2(dy, dx))) @ rotation
    pixel_mm = eye_distance / (PORTRAIT_EYE_PIXELS[1, 0] - PORTRAIT_EYE_PIXELS[0, 0])
    vertical_offset = ((PORTRAIT_SIZE[1] - 1) / 2 - PORTRAIT_EYE_PIXELS[0, 1]) * pixel_mm
    return Camera(eyes.mean(0) - vertical_offset * rotation[1], pixel_mm, PORTRAIT_SIZE, rotation)


def render_portraits(
    face: Face, renderers: Iterable[Renderer], rotation: Array | None = None
) -> dict[object, Image]:
    """Return `Sample.pictures`: an (80, 64, channels) image of `face` for each of `renderers`.

    `face` is in the canonical frame, and `rotation` is applied to it first. Each pixel averages
    only its foreground subpixels, so the silhouette is not blended with the background.
    """
    if not (unique_renderers := list(dict.fromkeys(renderers))):
        return {}
    camera = build_portrait_camera(face.landmarks, rotation).scale_resolution(_OVERSAMPLING)
    view = camera.view(face.mesh)
    mask = view.mask.astype(np.float32)[..., None]
    coverage = np.maximum(_downsample_portrait(mask), 1e-6)
    portraits: dict[object, Image] = {}
    for renderer in unique_renderers:
        # Copies isolate the renderers, which may belong to different variants.
        image = render_validated_image(renderer, *copy.deepcopy((face.mesh, view)))
        portraits[renderer] = _downsample_portrait(image * mask) / coverage
    return portraits


def validate_eye_positions(photo: Array, eyes: Array) -> None:
    """Raise `ScanError` unless the (2, 2) `eyes` are distinct and inside `photo`."""
    height, width = photo.shape[:2]
    if not ((eyes >= 0) & (eyes < (width, height))).all():
        raise ScanError(
            f"the eye positions {eyes.round(1).tolist()} lie outside the photograph "
            f"of {width} x {height} pixels"
        )
    if np.array_equal(eyes[0], eyes[1]):
        raise ScanError(f"the eye positions must differ, got {eyes[0].round(1).tolist()} for both")


def crop_portrait(photo: Array, eyes: Array) -> Image:
    """Return the (80, 64, 3) portrait in a uint8 RGB `photo`.

    `eyes` is (2, 2): the column and row of the subject's right eye, then of the left eye.
    """
    validate_eye_positions(photo, eyes)
    size = (PORTRAIT_SIZE[0] * _OVERSAMPLING, PORTRAIT_SIZE[1] * _OVERSAMPLING)
    crop = crop_aligned_to_eyes(
        photo, eyes, (PORTRAIT_EYE_PIXELS + 0.5) * _OVERSAMPLING - 0.5, size
    )
    return _downsample_portrait(crop / np.float32(255))


def _downsample_portrait(image: Array) -> Image:
    channels = [
        cv2.resize(channel, PORTRAIT_SIZE, interpolation=cv2.INTER_AREA)
        for channel in image.transpose(2, 0, 1)
    ]
    return np.stack(channels, axis=2)

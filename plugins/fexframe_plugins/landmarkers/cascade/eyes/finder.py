"""OpenCV's cascades propose faces; each is refined, then verified by a second cascade."""

import functools
from typing import Any

import cv2
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.imaging import crop_aligned_to_eyes
from fexframe_plugins.landmarkers.cascade.eyes.refiner import refine_eyes

# Sizes of the resized image's longer side in pixels, tried in order until a face is detected.
_SEARCH_SIDES = (320, 800)
_ROLL_ANGLES = (0, -25, 25)
_EYES_IN_BOX = np.array([[0.3, 0.39], [0.7, 0.39]])
_REFINEMENT_EYE_DISTANCE_PIXELS = 72
_VERIFICATION_EYES, _VERIFICATION_SIZE = np.array([[30.0, 36], [54, 36]]), (84, 84)
_MIN_DETECTION_COUNT = 20
# A face whose size is below this fraction of the largest face's is ignored.
_MIN_RELATIVE_SIZE = 0.2


def find_eyes(photo: Array, weights: list[Array]) -> Array:
    """Return the (2, 2) eye pixels of the frontal face in `photo`, refined by `weights`."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    for max_side in _SEARCH_SIDES:
        for roll in _ROLL_ANGLES:
            faces = _detect_faces(grey, max_side, roll, weights)
            if len(faces) > 1:
                raise ScanError(f"the photograph shows {len(faces)} faces; crop it to one")
            if faces:
                return faces[0]
        if max(grey.shape) <= max_side:
            break
    raise ScanError("no upright, frontal face was found in the photograph")


def _detect_faces(grey: Array, max_side: int, roll: float, weights: list[Array]) -> list[Array]:
    faces: list[Array] = []
    for estimate in sorted(
        _propose_eyes(grey, max_side, roll), key=_compute_eye_distance, reverse=True
    ):
        if faces and _compute_eye_distance(estimate) < _MIN_RELATIVE_SIZE * _compute_eye_distance(
            faces[0]
        ):
            break
        eyes = _refine_and_verify(grey, estimate, weights)
        if eyes is not None and not any(_is_overlapping(eyes, face) for face in faces):
            faces.append(eyes)
    return faces


def _propose_eyes(grey: Array, max_side: int, roll: float) -> list[Array]:
    scale = min(max_side / max(grey.shape), 1)
    if min(grey.shape) * scale < 20:
        return []
    resized = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    margin = min(resized.shape) // 8  # a cascade needs a margin around a tightly cropped face
    size = (resized.shape[1] + 2 * margin, resized.shape[0] + 2 * margin)
    matrix = cv2.getRotationMatrix2D((resized.shape[1] / 2, resized.shape[0] / 2), roll, 1)
    matrix[:, 2] += margin
    rotated = cv2.warpAffine(resized, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    boxes = _load_haar_cascade("alt2").detectMultiScale(rotated, 1.15, 2, minSize=(22, 22))
    inverse = cv2.invertAffineTransform(matrix)
    estimates = (box[:2] + box[2:] * _EYES_IN_BOX for box in sorted(boxes, key=tuple))
    return [(estimate @ inverse[:, :2].T + inverse[:, 2]) / scale for estimate in estimates]


def _refine_and_verify(grey: Array, estimate: Array, weights: list[Array]) -> Array | None:
    """The refined eyes, if a second cascade detects a face in the crop that they define."""
    scale = min(_REFINEMENT_EYE_DISTANCE_PIXELS / _compute_eye_distance(estimate), 1)
    resized = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    eyes = refine_eyes(resized, (estimate + 0.5) * scale - 0.5, weights)
    if not ((eyes >= 0) & (eyes < resized.shape[::-1])).all():
        return None
    crop = crop_aligned_to_eyes(resized, eyes, _VERIFICATION_EYES, _VERIFICATION_SIZE)
    boxes = _load_haar_cascade("alt").detectMultiScale(crop, 1.05, 0, minSize=(48, 48))
    return (eyes + 0.5) / scale - 0.5 if len(boxes) >= _MIN_DETECTION_COUNT else None


def _compute_eye_distance(eyes: Array) -> float:
    return float(np.linalg.norm(eyes[1] - eyes[0]))


def _is_overlapping(eyes: Array, larger_face_eyes: Array) -> bool:
    return bool(
        np.linalg.norm(eyes.mean(0) - larger_face_eyes.mean(0))
        < 1.2 * _compute_eye_distance(larger_face_eyes)
    )


@functools.cache
def _load_haar_cascade(name: str) -> Any:
    return cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml")

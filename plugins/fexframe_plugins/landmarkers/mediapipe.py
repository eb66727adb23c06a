"""The `mediapipe` component: Google's face detector and face mesh, run by OpenCV."""

from pathlib import Path
from typing import Any

import attrs
import cv2
import numpy as np

from fexframe.data import LANDMARKS, Array, Face, Landmarks, Mesh
from fexframe.errors import ConfigError, ScanError
from fexframe.geometry import Camera, lengths, normalise_pose, render_mesh
from fexframe.io import cache_by_content_hash

_CAMERA = Camera(np.array([0.0, 5.0, 0.0]), 0.75, (400, 400))
_HEAD_RADIUS_MM = 190.0
_CROP_SCALE = 1.5
_MAX_PHOTO_SIDE = 800
_ROTATIONS = (cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE)
_NO_FACE_MESSAGE = "no upright face was found in the photograph"
_NMS_IOU_THRESHOLD = 0.3

# Each of `LANDMARKS` is the mean of these vertices of the face mesh.
_LANDMARK_VERTICES = (
    [33, 130], [159], [133, 112], [145], [362, 341], [386], [263, 359], [374],
    [168], [4], [2], [48, 219], [278, 439], [61], [291], [0], [17],
)  # fmt: skip
_EYE_CORNERS = (
    _LANDMARK_VERTICES[0] + _LANDMARK_VERTICES[2],
    _LANDMARK_VERTICES[4] + _LANDMARK_VERTICES[6],
)


@attrs.frozen
class _Network:
    """One model: its file, the side of its input image, and its two outputs' names."""

    file: str
    side: int
    outputs: tuple[str, str]


_DETECTOR = _Network("face_detection_short_range.tflite", 128, ("regressors", "classificators"))
_FACE_MESH = _Network("face_landmark.tflite", 192, ("conv2d_21", "conv2d_31"))


@attrs.frozen
class MediaPipe:
    """MediaPipe's points on a frontal rendering, projected onto the surface.

    The networks report a face even when it is upside down, so the scan is first rotated upright by
    its shape, as `cascade` does. A scan with no colour is rendered as clay.

    It also finds the eyes in a close photograph; its detector misses small faces.

    Attributes:
        models: A directory with `face_detection_short_range.tflite` and `face_landmark.tflite`.
    """

    models: Path = attrs.field(converter=Path)

    def __attrs_post_init__(self) -> None:
        for network in (_DETECTOR, _FACE_MESH):
            _load_network(self.models / network.file, network)

    def locate(self, mesh: Mesh) -> Landmarks:
        from fexframe_plugins.landmarkers.cascade.model import BUILT_IN_MODEL_PATH, load_model
        from fexframe_plugins.landmarkers.cascade.projection import project_onto_surface
        from fexframe_plugins.landmarkers.cascade.search import find_face

        model = load_model(BUILT_IN_MODEL_PATH)
        candidate = find_face(mesh, model)
        approximate_face = Face(
            candidate.pose.transform_mesh(mesh), dict(zip(LANDMARKS, candidate.points, strict=True))
        )
        face, frame = normalise_pose(
            approximate_face, dict(zip(LANDMARKS, model.mean_landmarks, strict=True))
        )
        is_in_head = lengths(face.mesh.vertices) < _HEAD_RADIUS_MM
        head = face.mesh.keeping(np.flatnonzero(is_in_head[face.mesh.triangles].any(1)))

        image = render_mesh(head, _CAMERA, background=0.5, oversample=1)
        scores, centres, sides, _ = self._detect_faces(image)
        # Reject boxes that do not contain the image centre, where the nose is.
        scores[np.abs(centres - len(image) / 2).max(1) > sides / 2] = -np.inf
        if scores[best_index := scores.argmax()] < 0:
            raise ScanError("MediaPipe's detector finds no face in the frontal rendering")
        pixels = self._track_face_mesh(image, centres[best_index], sides[best_index], roll=0)
        points = _unproject_pixels(
            np.array([pixels[indices].mean(0) for indices in _LANDMARK_VERTICES]), head
        )
        points = candidate.pose.compose_with(frame).invert()(
            project_onto_surface(points, head, search_radius=2.0)
        )
        return dict(zip(LANDMARKS, points, strict=True))

    def eyes(self, photo: Array) -> Array:
        scale = min(_MAX_PHOTO_SIDE / max(photo.shape[:2]), 1)
        if min(photo.shape[:2]) * scale < 1:
            raise ScanError(_NO_FACE_MESSAGE)
        resized = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        row_padding, column_padding = max(resized.shape[:2]) - np.array(resized.shape[:2])
        image = np.pad(resized, ((0, row_padding), (0, column_padding), (0, 0)), "edge")
        scores, centres, sides, rolls = self._detect_faces(image)
        boxes = np.column_stack([centres - sides[:, None] / 2, sides, sides])
        faces = cv2.dnn.NMSBoxes(boxes, scores, 0, _NMS_IOU_THRESHOLD)
        # The detector also responds to a rotated face, but with a lower score.
        rotated_scores = (
            self._detect_faces(cv2.rotate(image, rotation))[0].max() for rotation in _ROTATIONS
        )
        if not len(faces) or max(rotated_scores) > scores.max():
            raise ScanError(_NO_FACE_MESSAGE)
        if len(faces) > 1:
            raise ScanError(f"the photograph shows {len(faces)} faces; crop it to one")
        pixels = self._track_face_mesh(image, centres[faces[0]], sides[faces[0]], rolls[faces[0]])
        eyes = np.array([pixels[indices].mean(0) for indices in _EYE_CORNERS])
        return np.asarray((eyes + 0.5) / scale - 0.5)

    def _detect_faces(self, image: Array) -> tuple[Array, Array, Array, Array]:
        """Each box in a square image: its score (above 0 for a face), centre, side and roll."""
        resized = cv2.resize(image, (_DETECTOR.side,) * 2, interpolation=cv2.INTER_AREA)
        boxes, scores = self._run_network(_DETECTOR, resized / 127.5 - 1)
        boxes, scores = boxes.reshape(len(scores.ravel()), -1) / _DETECTOR.side, scores.ravel()
        dx, dy = (boxes[:, 6:8] - boxes[:, 4:6]).T  # from the right eye to the left
        centres, sides = (boxes[:, :2] + _generate_anchors()) * len(image), boxes[:, 2] * len(image)
        return scores, centres, sides, np.arctan2(dy, dx)

    def _track_face_mesh(self, image: Array, centre: Array, side: float, roll: float) -> Array:
        """(468, 2) pixels. As in MediaPipe's tracking, each mesh defines the next crop."""
        for _ in range(2):
            pixels = self._run_face_mesh(image, centre, float(side) * _CROP_SCALE, roll)
            centre, side = (pixels.min(0) + pixels.max(0)) / 2, np.ptp(pixels, axis=0).max()
        return pixels

    def _run_face_mesh(self, image: Array, centre: Array, side: float, roll: float) -> Array:
        size = _FACE_MESH.side
        step = side / size
        axes = step * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
        crop_to_image = np.column_stack([axes, centre - axes.sum(1) * (size - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        blurred_image = cv2.GaussianBlur(image, (0, 0), 0.4 * step)
        crop = cv2.warpAffine(
            blurred_image, crop_to_image, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        points, presence = self._run_network(_FACE_MESH, crop / 255)
        if presence.item() < 0:
            raise ScanError("MediaPipe's face mesh finds no face where its detector did")
        return np.asarray((points.reshape(-1, 3)[:, :2] - 0.5) @ axes.T + crop_to_image[:, 2])

    def _run_network(self, network: _Network, image: Array) -> list[Array]:
        net = _load_network(self.models / network.file, network)
        net.setInput(np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32))
        return [output.copy() for output in net.forward(network.outputs)]


@cache_by_content_hash
def _load_network(path: Path, network: _Network) -> Any:
    if not path.is_file():
        raise ConfigError(f"the MediaPipe model {path} does not exist")
    try:
        net = cv2.dnn.readNetFromTFLite(str(path))
    except cv2.error as error:
        raise ConfigError(f"{path} is damaged, or not a TFLite model") from error
    if set(net.getUnconnectedOutLayersNames()) != set(network.outputs):
        raise ConfigError(f"{path} is not the model of that name in MediaPipe 0.10")
    return net


def _generate_anchors() -> Array:
    """(896, 2) the detector's box centres: two for each fine cell, then six for each coarse one."""
    grids = [
        np.repeat((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) / cells, boxes, axis=0)
        for cells, boxes in ((16, 2), (8, 6))
    ]
    return np.vstack(grids)


def _unproject_pixels(pixels: Array, head: Mesh) -> Array:
    """Points at the depth of the nearest pixels that show the scan; a median ignores spikes."""
    view = _CAMERA.view(head)
    valid_pixels, depths = np.argwhere(view.mask)[:, ::-1], view.depth[view.mask]
    nearest_indices = [np.argpartition(lengths(valid_pixels - pixel), 9)[:9] for pixel in pixels]
    return _CAMERA.unproject(np.column_stack([pixels, np.median(depths[nearest_indices], 1)]))

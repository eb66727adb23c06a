"""The trained parameters of the landmarker, and their file format."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.geometry import Similarity, fit_similarity
from fexframe.io import Format, cache_by_content_hash
from fexframe_plugins.landmarkers.cascade.network import Network
from fexframe_plugins.landmarkers.cascade.regions import REGIONS

FORMAT = Format("cascade landmarker", 2)
BUILT_IN_MODEL_PATH = Path(__file__).with_name("model.npz")

_DETECTOR_KEYS = {
    "mean": "mean_landmarks",
    "upright": "roll_classifier",
    "posers": "pose_regressors",
    "judge": "face_classifier",
}
_VERSION_1_KEYS = _DETECTOR_KEYS | {
    "with_colour": "colour_regressors",
    "shape_only": "shape_regressors",
}
_VERSION_2_KEYS = _DETECTOR_KEYS | {"networks": "networks"}

# The mouth moves with expression, so it has a low weight in the pose.
_POSE_WEIGHTS = np.array([1.0] * 13 + [0.6, 0.6, 0.8, 0.1])


@attrs.frozen(eq=False)
class Model:
    """A linear face detector, and either networks or the linear cascade of a version 1 file.

    Attributes:
        mean_landmarks: The mean face's 17 points, in the canonical frame.
        roll_classifier: From pose features to a score for an approximately upright face.
        pose_regressors: From pose features to the 17 points, for decreasing pose errors.
        face_classifier: From pose features to a score near 1 for an aligned face, otherwise 0.
        networks: One network for each of `REGIONS`, by name.
        colour_regressors: For each linear stage and point group, from patches to a displacement.
            Empty if no training scan had colour.
        shape_regressors: The same for scans with no colour.
    """

    mean_landmarks: Array
    roll_classifier: Array
    pose_regressors: list[Array]
    face_classifier: Array
    networks: dict[str, Network] = attrs.Factory(dict)
    colour_regressors: list[list[Array]] = attrs.Factory(list)
    shape_regressors: list[list[Array]] = attrs.Factory(list)


def fit_pose(landmarks: Array, mean_landmarks: Array) -> Similarity:
    """Return the weighted Procrustes alignment of (17, 3) `landmarks` to `mean_landmarks`."""
    return fit_similarity(mean_landmarks, landmarks, _POSE_WEIGHTS, scale=None).invert()


def serialise_model(model: Model) -> bytes:
    content = {key: getattr(model, field) for key, field in _VERSION_2_KEYS.items()}
    return FORMAT.encode(_cast_arrays(content, np.float16))


@cache_by_content_hash
def load_model(path: Path) -> Model:
    content = FORMAT.read(path)
    keys = _VERSION_1_KEYS if "shape_only" in content else _VERSION_2_KEYS
    if missing_keys := sorted(keys.keys() - content.keys()):
        raise FexframeError(f"{path} is damaged: the {FORMAT.name} lacks the keys {missing_keys}")
    model = Model(**{field: _cast_arrays(content[key], np.float32) for key, field in keys.items()})
    for region in REGIONS if keys is _VERSION_2_KEYS else ():
        shapes = [weights.shape for weights in model.networks.get(region.name, ())]
        if shapes != region.layer_shapes:
            raise FexframeError(
                f"{path} is damaged: the layers of the '{region.name}' network must have the "
                f"shapes {region.layer_shapes}, got {shapes}"
            )
    return model


def _cast_arrays(value: Any, dtype: type) -> Any:
    if isinstance(value, dict):
        return {key: _cast_arrays(item, dtype) for key, item in value.items()}
    if isinstance(value, list):
        return [_cast_arrays(item, dtype) for item in value]
    return value.astype(dtype)

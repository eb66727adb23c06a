"""A mesh with named landmarks."""

from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from fexframe.data.mesh import Array, Mesh

type Landmarks = Mapping[str, Array]

LANDMARKS = (
    "right_eye_outer",
    "right_eye_top",
    "right_eye_inner",
    "right_eye_bottom",
    "left_eye_inner",
    "left_eye_top",
    "left_eye_outer",
    "left_eye_bottom",
    "nose_bridge",
    "nose_tip",
    "nose_base",
    "right_nose_wing",
    "left_nose_wing",
    "right_mouth_corner",
    "left_mouth_corner",
    "upper_lip_top",
    "lower_lip_bottom",
)


def stack_landmarks(landmarks: Landmarks, names: Iterable[str] = LANDMARKS) -> Array:
    """Return the `landmarks` listed in `names` as the rows of a (p, 3) float64 array."""
    return np.array([landmarks[name] for name in names], np.float64)


@attrs.frozen(eq=False)
class Face:
    """A `mesh` and its (3,) `landmarks`. It excludes labels, so they cannot leak to a plugin."""

    mesh: Mesh
    landmarks: Landmarks

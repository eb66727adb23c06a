"""Translates the built-in head's landmarks to the nose tip."""

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Landmarks, Mesh, stack_landmarks
from fexframe.geometry import Unit, millimetres_per_unit, nearest_anchors
from fexframe.io import load_template


@attrs.frozen
class Example:
    """A coarse estimate for an upright, frontal scan, whose largest z is at the nose tip.

    Attributes:
        unit: The scan's unit. The landmarks are returned in the same unit.
    """

    unit: Unit = "auto"

    def locate(self, mesh: Mesh) -> Landmarks:
        mm_per_unit, mean_landmarks = (
            millimetres_per_unit(mesh, self.unit),
            load_template().face.landmarks,
        )
        # The median of the 50 largest z is robust to spikes.
        nose_tip = np.median(mesh.vertices[np.argsort(mesh.vertices[:, 2])[-50:]], axis=0)
        estimates = (
            nose_tip + (stack_landmarks(mean_landmarks) - mean_landmarks["nose_tip"]) / mm_per_unit
        )
        return dict(zip(LANDMARKS, nearest_anchors(estimates, mesh).on(mesh.vertices), strict=True))

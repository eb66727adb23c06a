"""Poses one head by FAP values."""

import functools
from collections.abc import Mapping

import numpy as np

from fexframe.data import Array
from fexframe.geometry import Similarity, build_rotation_matrix
from fexframe_plugins.animators.head.assembly import Head
from fexframe_plugins.animators.rig.eyes_and_tongue import (
    compute_closure_displacement,
    pose_eyeball,
    pose_tongue,
)
from fexframe_plugins.animators.rig.faps import DIRECTIONS, FAPS, complete_lip_pairs
from fexframe_plugins.animators.rig.skinning import compute_skinning_weights

# Offsets from the midpoint of the outer eye corners, in multiples of the distance between them.
# The jaw pivot is below the condyle, because the condyle translates forward as the mouth opens.
_JAW_PIVOT_OFFSET = np.array([0, -0.45, -0.95])
_HEAD_PIVOT_OFFSET = np.array([0, -0.5, -0.95])

_CORNER_RETRACTION_RATIO = 0.6
"""The ratio of a mouth corner's backward displacement to its lateral displacement."""

_WEIGHT_POINT_OVERRIDES = {"push_t_lip": "8.1", "push_b_lip": "8.2"}
"""These FAPs move a whole lip, so they use the skinning weights of the outer lip point."""


class Rig:
    """The rig of one head, in the template's frame.

    Attributes:
        units: The size of each FAP unit on this face, in millimetres or radians.
    """

    def __init__(self, head: Head) -> None:
        self._head, self._point_indices = head, head.neutral.template.feature_points
        self._weights = compute_skinning_weights(head.neutral.template)
        points = {point: head.skin[index] for point, index in self._point_indices.items()}
        left_eye, right_eye = (eye.centre for eye in head.eyes)
        distances = {
            "IRISD": (points["3.1"] - points["3.3"] + points["3.2"] - points["3.4"])[1] / 2,
            "ES": left_eye[0] - right_eye[0],
            "ENS": (left_eye[1] + right_eye[1]) / 2 - points["9.15"][1],
            "MNS": points["9.15"][1] - points["2.2"][1],
            "MW": points["8.3"][0] - points["8.4"][0],
        }
        self.units = {name: float(size) / 1024 for name, size in distances.items()} | {"AU": 1e-5}
        midpoint = (points["3.7"] + points["3.12"]) / 2
        outer_eye_distance = points["3.7"][0] - points["3.12"][0]
        self._jaw_pivot = midpoint + outer_eye_distance * _JAW_PIVOT_OFFSET
        self._head_pivot = midpoint + outer_eye_distance * _HEAD_PIVOT_OFFSET
        self._eyelid_closures = []
        for eye, (upper_weights, lower_weights) in zip(
            head.eyes, self._weights.eyelids, strict=True
        ):
            upper_margin = eye.contour.upper, eye.contour.top
            lower_margin = eye.contour.lower, eye.contour.bottom
            upper_closure = compute_closure_displacement(head.skin, *upper_margin, *lower_margin)
            lower_closure = compute_closure_displacement(head.skin, *lower_margin, *upper_margin)
            self._eyelid_closures.append(
                (upper_closure * upper_weights[:, None], lower_closure * lower_weights[:, None])
            )

    def pose_vertices(self, values: Mapping[str, float]) -> Array:
        """Return all head vertices. A feature point with no FAP in `values` is unconstrained."""
        head, values = self._head, complete_lip_pairs(values)
        amplitudes = {
            name: values.get(name, 0) * self.units[fap.unit] for name, fap in FAPS.items()
        }
        jaw_rotation = self._compute_jaw_rotation(amplitudes["open_jaw"])
        jaw_translation = np.array([-amplitudes["shift_jaw"], 0, amplitudes["thrust_jaw"]])
        displacement = self._compute_jaw_displacement(jaw_rotation, -amplitudes["raise_b_midlip"])
        displacement += self._solve_point_displacement(
            {name: amplitudes[name] for name in values}, displacement
        )
        eyelid_displacement = self._compute_eyelid_displacement(values)
        displacement += self._weights.jaw[:, None] * jaw_translation + eyelid_displacement
        vertices = head.assemble_vertices(
            head.skin + displacement,
            jaw_rotation.compose_with(Similarity(translation=jaw_translation)),
            [
                pose_eyeball(eye, side, amplitudes)
                for eye, side in zip(head.eyes, "lr", strict=True)
            ],
            pose_tongue(head.mouth.tongue, amplitudes),
        )
        angles = np.degrees([amplitudes[f"head_{angle}"] for angle in ("yaw", "pitch", "roll")])
        return _build_pivot_rotation(self._head_pivot, build_rotation_matrix(*angles))(vertices)

    def _compute_jaw_rotation(self, opening_mm: float) -> Similarity:
        """Return the rotation that lowers the chin by `opening_mm`, clamped to the joint limit."""
        _, y, z = self._head.skin[self._point_indices["2.1"]] - self._jaw_pivot
        chin_angle = np.arcsin(np.clip((max(opening_mm, 0) - y) / np.hypot(y, z), -1, 0.97))
        pitch = np.degrees(chin_angle - np.arctan2(-y, z))
        return _build_pivot_rotation(self._jaw_pivot, build_rotation_matrix(pitch=pitch))

    def _compute_jaw_displacement(self, rotation: Similarity, lip_opening_mm: float) -> Array:
        """Return the skin displacement for the jaw `rotation`, limited to `lip_opening_mm`."""
        displacement = (rotation(self._head.skin) - self._head.skin) * self._weights.jaw[:, None]
        lower_lip_mm = max(-displacement[self._point_indices["2.3"], 1], 1e-9)
        lip_seal = 1 - np.clip(lip_opening_mm / lower_lip_mm, 0, 1)
        return np.asarray(displacement * (1 - lip_seal * self._weights.lips[:, None]))

    def _solve_point_displacement(
        self, amplitudes: Mapping[str, float], jaw_displacement: Array
    ) -> Array:
        """Return a smooth displacement that interpolates `amplitudes` at their feature points."""
        point_weights = self._weights.points
        displacement = np.zeros_like(jaw_displacement)
        for axis in range(3):
            faps = [FAPS[name] for name in amplitudes if FAPS[name].point in point_weights]
            faps = [fap for fap in faps if DIRECTIONS[fap.direction][0] == axis]
            if not faps:
                continue
            indices = [self._point_indices[fap.point] for fap in faps]
            targets = np.array(
                [amplitudes[fap.name] * DIRECTIONS[fap.direction][1] for fap in faps]
            )
            # Lip heights are relative to the neutral face; other FAPs are relative to the jaw.
            lip_height_mask = np.array(["lip" in fap.name and axis == 1 for fap in faps])
            targets -= lip_height_mask * jaw_displacement[indices, axis]
            basis = np.column_stack(
                [point_weights[_WEIGHT_POINT_OVERRIDES.get(fap.name, fap.point)] for fap in faps]
            )
            displacement[:, axis] += basis @ np.linalg.lstsq(basis[indices], targets, rcond=1e-6)[0]
        for side, corner in (("l", "8.3"), ("r", "8.4")):
            stretch = amplitudes.get(f"stretch_{side}_cornerlip_o", 0)
            displacement[:, 2] -= _CORNER_RETRACTION_RATIO * stretch * point_weights[corner]
        return displacement

    def _compute_eyelid_displacement(self, values: Mapping[str, float]) -> Array:
        """Return the displacement for `values`: 1024 closes an eye, and the lids do not cross."""
        displacement = np.zeros_like(self._head.skin)
        for side, (upper_closure, lower_closure) in zip("lr", self._eyelid_closures, strict=True):
            lower_weight = min(values.get(f"close_b_{side}_eyelid", 0) / 1024, 1)
            upper_weight = min(values.get(f"close_t_{side}_eyelid", 0) / 1024, 1 - lower_weight)
            displacement += upper_weight * upper_closure + lower_weight * lower_closure
        return displacement


@functools.lru_cache(maxsize=2)
def build_rig(head: Head) -> Rig:
    """Build the rig of `head`."""
    return Rig(head)


def _build_pivot_rotation(pivot: Array, rotation: Array) -> Similarity:
    return Similarity(rotation, pivot - rotation @ pivot)

"""Movement from the neutral scan, and the weak side."""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry import lengths
from fexframe.morphometrics import REGION_NAMES, SIDES, MeasuredFace, Quantity, VertexMap

_POINTS = {
    "mouth_corner": ("left_mouth_corner", "right_mouth_corner"),
    "nose_wing": ("left_nose_wing", "right_nose_wing"),
    "upper_lid": ("left_eye_top", "right_eye_top"),
    "brow": ("ibug_25", "ibug_20"),
}
_MAP_LIMIT_MM = 15.0
_MIN_PEAK_AREA_MM2 = 30.0  # less than an upper lid's margin, and more than one outlier vertex


@attrs.frozen
class Movement:
    """The distance that the skin moved from the neutral scan, with the skull held still.

    Attributes:
        min_movement_mm: A ratio needs at least this movement on its stronger side.
        weak_ratio: A side is weak if it moves less than this fraction of the other.
    """

    min_movement_mm: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    weak_ratio: float = attrs.field(
        default=0.8, validator=[attrs.validators.gt(0), attrs.validators.le(1)]
    )

    title = "Movement"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity | VertexMap]:
        distances = lengths(face.displacements)
        for quantity in self._list_quantities(face, distances):
            reason = face.neutral_reason or quantity.reason
            yield attrs.evolve(
                quantity, reason=reason, in_report=quantity.in_report and not face.is_neutral
            )
        if not face.is_neutral:
            yield VertexMap("movement", distances, _MAP_LIMIT_MM)

    def summarise(self, rows: Sequence[Mapping[str, Quantity]]) -> Iterator[Quantity]:
        ratios = [float(row["movement_ratio"].value) for row in rows]
        logarithms = np.log([ratio for ratio in ratios if 0 < ratio < np.inf])
        if not len(logarithms):
            reason = "no scan of the visit has a movement ratio"
            yield Quantity("visit_weak_side", np.nan, "text", reason)
            yield Quantity("visit_movement_ratio", np.nan, "ratio", reason)
            return
        # Symmetric movements, such as opening the jaw, are excluded: they bias the mean towards 0.
        asymmetric_logarithms = logarithms[np.abs(logarithms) > -np.log(self.weak_ratio)]
        side = self._classify_weak_side(
            np.exp(asymmetric_logarithms.mean()) if len(asymmetric_logarithms) else 1
        )
        yield Quantity("visit_weak_side", side, "text")
        yield Quantity("visit_movement_ratio", np.exp(logarithms.mean()), "ratio")

    def _list_quantities(self, face: MeasuredFace, distances: Array) -> Iterator[Quantity]:
        ratio = self._compute_face_ratio(face, distances)
        side = np.nan if ratio.is_blank else self._classify_weak_side(float(ratio.value))
        yield Quantity("weak_side", side, "text", ratio.reason)
        yield ratio
        pairs = {
            f"{name}_excursion": [
                float(lengths(face.points[point] - face.neutral.points[point]))
                if face.neutral
                else np.nan
                for point in points
            ]
            for name, points in _POINTS.items()
        }
        for region in REGION_NAMES:
            pairs[f"{region}_movement"] = [
                face.atlas.average_region(distances, f"{side}_{region}") for side in SIDES
            ]
        for name, (left, right) in pairs.items():
            yield Quantity(f"left_{name}", left)
            yield Quantity(f"right_{name}", right)
            yield self._compute_side_ratio(f"{name}_ratio", left, right, np.maximum(left, right))

    def _compute_face_ratio(self, face: MeasuredFace, distances: Array) -> Quantity:
        """Return the whole face's ratio, in which the skin that moved most has most weight."""
        atlas, opposite_distances = face.atlas, face.atlas.swap_sides(distances)
        peaks = np.maximum(distances, opposite_distances)
        left, right = (
            atlas.average_region(values * peaks**3, "left_face")
            for values in (distances, opposite_distances)
        )
        moved_area = atlas.areas @ (atlas.regions["left_face"] & (peaks > 2 * self.min_movement_mm))
        peak_mm = self.min_movement_mm if moved_area > _MIN_PEAK_AREA_MM2 else 0.0
        return self._compute_side_ratio(
            "movement_ratio", left, right, np.nan if np.isnan(left) else peak_mm
        )

    def _compute_side_ratio(self, name: str, left: float, right: float, peak_mm: float) -> Quantity:
        if peak_mm < self.min_movement_mm:
            return Quantity(name, np.nan, "ratio", "the movement is too small for a ratio", False)
        # The lower bound keeps the ratio finite when one side has zero displacement.
        min_movement = 1e-3 * np.maximum(left, right)
        return Quantity(
            name, np.maximum(left, min_movement) / np.maximum(right, min_movement), "ratio"
        )

    def _classify_weak_side(self, ratio: float) -> str:
        if ratio < self.weak_ratio:
            return "left"
        return "right" if ratio > 1 / self.weak_ratio else "neither"

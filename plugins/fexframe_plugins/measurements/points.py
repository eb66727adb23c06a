"""Distances and angles between named points."""

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry import lengths
from fexframe.morphometrics import MeasuredFace, Quantity

_MIN_VECTOR_LENGTH_MM = 1e-6


def compute_angle(first: Array, apex: Array, second: Array) -> float:
    """Return the angle at `apex`, from 0 to 180 degrees; NaN if another point equals `apex`."""
    edge_vectors = np.array([first - apex, second - apex])
    if lengths(edge_vectors).min() < _MIN_VECTOR_LENGTH_MM:
        return np.nan
    return float(
        np.degrees(
            np.arccos(
                np.clip(edge_vectors[0] @ edge_vectors[1] / lengths(edge_vectors).prod(), -1, 1)
            )
        )
    )


@attrs.frozen
class Points:
    """Straight distances and angles in 3D.

    Attributes:
        distances: For each column, the names of two points.
        angles: For each column, the names of three points. The angle is at the second.
    """

    distances: Mapping[str, tuple[str, str]] = attrs.Factory(
        lambda: {"lower_face_height": ("sn", "gn")}
    )
    angles: Mapping[str, tuple[str, str, str]] = attrs.Factory(dict)

    title = "Custom"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity]:
        for name, (first, second) in self.distances.items():
            yield Quantity(name, lengths(face.points[first] - face.points[second]))
        for name, point_names in self.angles.items():
            points = np.array([face.points[point_name] for point_name in point_names])
            reason = "two of its points coincide" if np.isfinite(points).all() else ""
            yield Quantity(name, compute_angle(*points), "degrees", reason)

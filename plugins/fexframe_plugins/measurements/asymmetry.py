"""Asymmetry at rest and of movement: the difference from the face's mirror image."""

from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.geometry import lengths
from fexframe.morphometrics import REGION_NAMES, MeasuredFace, Quantity, VertexMap

_MIRROR_SIGNS = np.array([-1, 1, 1])
_PAIRS = ("eye_inner", "eye_outer", "nose_wing", "mouth_corner")
_REST_LIMIT_MM, _MOVEMENT_LIMIT_MM = 5.0, 10.0


@attrs.frozen
class Asymmetry:
    """The distance from each point to its reflected contralateral point (Claes et al. 2011).

    The mirror is the neutral scan's plane of symmetry, so that a one-sided movement cannot tilt it.
    """

    title = "Asymmetry"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity | VertexMap]:
        is_static = face.is_neutral or not face.neutral
        distances = _compare_with_mirror(face, face.scanned_vertices)
        yield from _average_regions(face, distances, "asymmetry", "", is_static)
        eye_width = lengths(face.points["left_eye_outer"] - face.points["right_eye_outer"])
        ratio = face.atlas.average_region(distances, "face") / eye_width
        yield Quantity("asymmetry_percent", 100 * ratio, "ratio", in_report=is_static)
        for name in _PAIRS:
            offset = face.points[f"left_{name}"] - _MIRROR_SIGNS * face.points[f"right_{name}"]
            yield Quantity(f"{name}_asymmetry", lengths(offset), in_report=is_static)
            for axis, value in zip("xyz", offset, strict=True):
                yield Quantity(f"{name}_asymmetry_{axis}", value, in_report=False)
        if is_static:
            yield VertexMap("asymmetry", distances, _REST_LIMIT_MM)
        distances = _compare_with_mirror(face, face.displacements)
        yield from _average_regions(
            face, distances, "movement_asymmetry", face.neutral_reason, not is_static
        )
        if not is_static:
            yield VertexMap("movement_asymmetry", distances, _MOVEMENT_LIMIT_MM)


def _compare_with_mirror(face: MeasuredFace, vectors: Array) -> Array:
    return lengths(vectors - _MIRROR_SIGNS * face.atlas.swap_sides(vectors))


def _average_regions(
    face: MeasuredFace, distances: Array, name: str, reason: str, in_report: bool
) -> Iterator[Quantity]:
    for region in ("face", *REGION_NAMES):
        column = name if region == "face" else f"{region}_{name}"
        value = face.atlas.average_region(distances, region)
        yield Quantity(column, value, "mm", reason, in_report)

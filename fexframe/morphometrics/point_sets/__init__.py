"""Named points on a template: iBUG's 68 and Farkas's."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.anchors import compute_landmark_anchors
from fexframe.geometry.frames import normalise_template
from fexframe.geometry.surface import lengths
from fexframe.io.tables import read_table
from fexframe.io.templates import load_template
from fexframe.morphometrics.atlas import MAX_TRANSFER_DISTANCE_MM
from fexframe.morphometrics.correspondence import (
    find_anchors_by_side,
    label_aperture_sides,
    warp_built_in_template,
)

ANCHOR_TABLE_PATH = Path(__file__).with_name("anchors.csv")

_FARKAS_MIDLINE = ("g", "n", "prn", "c", "sn", "ls", "sts", "sti", "li", "sl", "pg", "gn", "me")
_FARKAS_PAIRED = ("en", "ex", "ps", "pi", "al", "ac", "sbal", "cph", "ch", "zy", "go")
POINT_SET_NAMES = {
    "ibug68": [f"ibug_{number}" for number in range(1, 69)],
    "farkas": [
        *_FARKAS_MIDLINE,
        *(f"{side}_{name}" for name in _FARKAS_PAIRED for side in ("right", "left")),
    ],
}
_PAIRED_LANDMARKS = {
    "en": "eye_inner",
    "ex": "eye_outer",
    "ps": "eye_top",
    "pi": "eye_bottom",
    "al": "nose_wing",
    "ch": "mouth_corner",
}
_LANDMARK_BY_FARKAS_NAME = {
    "n": "nose_bridge",
    "prn": "nose_tip",
    "sn": "nose_base",
    "ls": "upper_lip_top",
    "li": "lower_lip_bottom",
    **{
        f"{side}_{name}": f"{side}_{landmark}"
        for name, landmark in _PAIRED_LANDMARKS.items()
        for side in ("left", "right")
    },
}


@attrs.frozen(eq=False)
class PointSet:
    """Points by `names`, as (p, 3) vertex indices `corners` and barycentric `weights`.

    The weights are NaN for a point that the template does not cover.
    """

    names: Sequence[str]
    corners: Array
    weights: Array

    def interpolate(self, values: Array) -> Array:
        """Return (n,) or (n, k) per-vertex `values` at the points."""
        return np.asarray(np.einsum("pc,pc...->p...", self.weights, values[self.corners]))

    def select(self, names: Iterable[str]) -> Self:
        """Return the points `names`, in that order."""
        names, index_by_name = list(names), {name: index for index, name in enumerate(self.names)}
        indices = [index_by_name[name] for name in names]
        return type(self)(names, self.corners[indices], self.weights[indices])

    def merge(self, other: PointSet) -> Self:
        """Return the points of both sets. Those of `other` replace any of the same name."""
        names = [*self.names, *other.names]
        corners = np.vstack([self.corners, other.corners])
        merged = type(self)(names, corners, np.vstack([self.weights, other.weights]))
        return merged.select(dict.fromkeys(names))


@functools.lru_cache(maxsize=4)
def build_standard_points(template: Template) -> PointSet:
    """Return the landmarks, iBUG's and Farkas's points, and the extra points of `template`."""
    anchors = compute_landmark_anchors(template)
    landmarks = PointSet(list(template.face.landmarks), anchors.corners, anchors.weights)
    aliases = landmarks.select(_LANDMARK_BY_FARKAS_NAME.values())
    points = landmarks.merge(attrs.evolve(aliases, names=list(_LANDMARK_BY_FARKAS_NAME)))
    points = points.merge(_transfer_built_in_points(template))
    if extra_points := template.extra_points:
        corners, weights = map(np.array, zip(*extra_points.values(), strict=True))
        points = points.merge(PointSet(list(extra_points), corners, weights))
    return points


def _transfer_built_in_points(template: Template) -> PointSet:
    rows = [list(row.values()) for row in read_table(ANCHOR_TABLE_PATH, ["name"])]
    numbers = np.array([row[1:] for row in rows], float)
    weights = numbers[:, 3:] / numbers[:, 3:].sum(1, keepdims=True)
    points = PointSet([row[0] for row in rows], numbers[:, :3].astype(int), weights)
    head = load_template()
    if np.array_equal(template.triangles, head.triangles):
        return points
    positions = points.interpolate(warp_built_in_template(template).vertices)
    sides = points.interpolate(label_aperture_sides(head)).round().astype(int)
    adult_template = normalise_template(template)
    anchors = find_anchors_by_side(positions, sides, adult_template)
    distances = lengths(anchors.on(adult_template.vertices) - positions)
    is_covered = distances[:, None] < MAX_TRANSFER_DISTANCE_MM / 2
    return PointSet(points.names, anchors.corners, np.where(is_covered, anchors.weights, np.nan))

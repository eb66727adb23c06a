"""The input and the results of a measurement plugin."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self, get_args

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.errors import ConfigError, format_suggestion
from fexframe.geometry.surface import lengths
from fexframe.morphometrics.atlas import Atlas, build_atlas
from fexframe.morphometrics.point_sets import PointSet, build_standard_points

type QuantityUnit = Literal["mm", "degrees", "ratio", "text"]

SIDES = ("left", "right")
"""The subject's sides, which prefix the names of paired points, regions and values."""

_MAX_GAP_MM = 6.0  # the match interpolates over small holes and to the edges of open lips
_MAX_LID_GAP_MM = 10.0  # a hooded lid is occluded even in a complete scan


def _validate_name(_instance: object, _field: object, name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name):
        raise ConfigError(
            f"a measurement's name must be lower-case letters, digits and underscores, not {name!r}"
        )


def _convert_value(value: Any) -> float | str:
    if isinstance(value, str):
        return str(value)
    return number if math.isfinite(number := float(value)) else math.nan


@attrs.frozen
class Quantity:
    """One value, which becomes a cell of `measurements.csv`.

    Attributes:
        name: The column. A report shows `left_x` and `right_x` together.
        value: A number, or a string if `unit` is "text". NaN is blank.
        unit: "mm", "degrees", "ratio" or "text". A scan of unknown unit gets no "mm" values.
        reason: The reason, if `value` is NaN. By default, that part of the face was not scanned.
        in_report: Show it on the subject's page too.
    """

    name: str = attrs.field(validator=_validate_name)
    value: float | str = attrs.field(converter=_convert_value)
    unit: QuantityUnit = attrs.field(
        default="mm", validator=attrs.validators.in_(get_args(QuantityUnit.__value__))
    )
    reason: str = ""
    in_report: bool = True

    @property
    def is_blank(self) -> bool:
        """Whether the value is NaN."""
        return self.value != self.value


@attrs.frozen(eq=False)
class VertexMap:
    """A length at each vertex, which becomes an image and a PLY file.

    Attributes:
        name: The subdirectory of `maps`, and the key of the setting `scales`.
        values: (n,) millimetres; NaN where not measured.
        limit_mm: The default end of the colour scale. It must not depend on the scan.
        signed: The values may be negative.
    """

    name: str = attrs.field(validator=_validate_name)
    values: Array
    limit_mm: float = attrs.field(default=5.0, validator=attrs.validators.gt(0))
    signed: bool = False


class _Points(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise ConfigError(f"there is no point '{name}'; {format_suggestion(name, self)}")


@attrs.frozen(eq=False, slots=False)
class MeasuredFace:
    """A matched scan in millimetres, upright, with the subject's plane of symmetry at x = 0.

    Attributes:
        template: The template whose topology it has.
        vertices: (n, 3) coordinates.
        valid: (n,) False where a vertex was interpolated.
        points: (3,) points by name: the 17 landmarks, iBUG's, Farkas's and the user's. A point
            that is over 6 mm from the scanned surface, or 10 mm on a lid, is NaN.
        is_neutral: The face is at rest.
        neutral: The neutral scan of the same visit, with its skull superimposed; or None.
        neutral_reason: The reason that `neutral` is None.
        baseline: The scan of the same expression at the first visit, likewise; or None.
        baseline_reason: The reason that `baseline` is None; empty if no subject has two visits.
    """

    template: Template
    vertices: Array
    valid: Array
    points: Mapping[str, Array]
    is_neutral: bool = True
    neutral: MeasuredFace | None = None
    neutral_reason: str = ""
    baseline: MeasuredFace | None = None
    baseline_reason: str = ""

    @classmethod
    def from_vertices(
        cls, template: Template, vertices: Array, valid: Array, point_set: PointSet | None = None
    ) -> Self:
        """Return a neutral face of (n, 3) `vertices` and (n,) `valid` on `template`.

        `point_set` holds the anchors of its points; by default the standard ones.
        """
        point_set = point_set or build_standard_points(template)
        positions = point_set.interpolate(vertices)
        for index in np.flatnonzero(point_set.interpolate(valid) < 0.5):
            is_on_lid = np.isin(point_set.corners[index], template.regions.get("lids", [])).any()
            max_gap_mm = _MAX_LID_GAP_MM if is_on_lid else _MAX_GAP_MM
            if not (lengths(vertices[valid] - positions[index]) < max_gap_mm).any():
                positions[index] = np.nan
        points = _Points(zip(point_set.names, positions, strict=True))
        return cls(template, vertices, valid, points)

    @cached_property
    def atlas(self) -> Atlas:
        """The template's regions, areas and left-right correspondence."""
        return build_atlas(self.template)

    @cached_property
    def scanned_vertices(self) -> Array:
        """The (n, 3) vertices, with NaN for interpolated ones."""
        return np.where(self.valid[:, None], self.vertices, np.nan)

    @cached_property
    def displacements(self) -> Array:
        """The (n, 3) movement from `neutral`; NaN without one, and where either is interpolated."""
        return self.scanned_vertices - (self.neutral.scanned_vertices if self.neutral else np.nan)

"""The result of matching one scan."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import attrs
import numpy as np

from fexframe.data import Array, Landmarks, Record
from fexframe.errors import Failure
from fexframe.geometry.transforms import Similarity
from fexframe.geometry.units import ScanUnit

type MatchStatus = Literal["ok", "suspect", "failed"]

_POINT_FIELDS = ("landmarks", "contour_points")


@attrs.frozen(eq=False)
class ScanFailure(Failure):
    """The failure of the scan `record`."""

    record: Record

    @property
    def status(self) -> MatchStatus:
        """Return "failed"."""
        return "failed"


@attrs.frozen(eq=False)
class Match:
    """The template registered to one scan. The scan mesh is omitted to save memory.

    Attributes:
        key: The cache key, from which later stages derive their keys.
        frame: The transform from the scan's frame and units to those of `vertices` and `landmarks`.
        vertices: (n, 3) in millimetres, upright, at the true size of the face.
        supported: (n,) mask of the vertices that lie on the scan.
        landmarks: The landmarks that initialised the registration.
        is_winding_reversed: The scan's normals pointed inwards.
        quality: The quality metrics by name.
        reason: The warning of a suspect match; otherwise empty.
        thumbnail: A JPEG of the scan, and of the template on it.
        seconds: The CPU time of reading, landmark detection and registration. It varies between
            runs, so reproducible outputs must omit it.
        unit: The scan's own unit.
        true_scale: True millimetres per millimetre of the matcher's input; 1 for an adult.
        contour_points: The detected iBUG-68 points, in the frame of `vertices`.
    """

    record: Record
    key: str
    frame: Similarity
    vertices: Array
    supported: Array
    landmarks: Landmarks
    is_winding_reversed: bool
    quality: Mapping[str, float]
    reason: str
    thumbnail: bytes
    seconds: float = 0.0
    unit: ScanUnit = attrs.Factory(ScanUnit)
    true_scale: float = 1.0
    contour_points: Landmarks = attrs.Factory(dict)

    @property
    def status(self) -> MatchStatus:
        """Return "suspect" if there is a `reason`, and "ok" otherwise."""
        return "suspect" if self.reason else "ok"

    @property
    def scan_vertices(self) -> Array:
        """Return the (n, 3) vertices in the scan's frame and units."""
        return self.frame.invert()(self.vertices)

    def to_cache_entry(self) -> dict[str, Any]:
        """Return the fields that are independent of the record's id and labels."""
        content = attrs.asdict(self, filter=attrs.filters.exclude("record", "key"))
        # Lists, because each stored array takes 0.1 ms to read.
        for field in _POINT_FIELDS:
            content[field] = {name: point.tolist() for name, point in content[field].items()}
        return content

    @classmethod
    def from_cache_entry(cls, record: Record, key: str, content: dict[str, Any]) -> Self:
        """Return the match of `record` from the cache entry `content` with the given `key`."""
        structured_fields: dict[str, Any] = {
            field: {name: np.array(point) for name, point in content[field].items()}
            for field in _POINT_FIELDS
        }
        structured_fields["frame"] = Similarity(**content["frame"])
        structured_fields["unit"] = ScanUnit(**content["unit"])
        return cls(record, key, **content | structured_fields)

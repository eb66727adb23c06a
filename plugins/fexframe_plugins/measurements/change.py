"""Change between visits."""

from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.geometry import lengths, vertex_normals
from fexframe.morphometrics import REGION_NAMES, SIDES, MeasuredFace, Quantity, VertexMap

_LIMIT_MM = 5.0


@attrs.frozen
class Change:
    """The difference from the same expression at the first visit, with the skulls superimposed."""

    title = "Change of the surface"

    def measure(self, face: MeasuredFace) -> Iterator[Quantity | VertexMap]:
        baseline = face.baseline
        if not baseline and not face.baseline_reason:
            return
        offsets = face.scanned_vertices - (baseline.scanned_vertices if baseline else np.nan)
        normals = vertex_normals((baseline or face).vertices, face.template.triangles)
        distances, normal_offsets = lengths(offsets), np.vecdot(offsets, normals)
        reason, in_report = face.baseline_reason, face.is_neutral and bool(baseline)
        for name, values in (("change", distances), ("outward_change", normal_offsets)):
            yield Quantity(name, face.atlas.average_region(values, "face"), "mm", reason, in_report)
            for region in (f"{side}_{part}" for part in REGION_NAMES for side in SIDES):
                value = face.atlas.average_region(values, region)
                yield Quantity(f"{region}_{name}", value, "mm", reason, in_report)
        if baseline and face.neutral and baseline.neutral and not face.is_neutral:
            movement_change = lengths(face.displacements) - lengths(baseline.displacements)
            yield VertexMap("movement_change", movement_change, _LIMIT_MM, signed=True)
        else:
            yield VertexMap("change", distances, _LIMIT_MM)
            yield VertexMap("outward_change", normal_offsets, _LIMIT_MM, signed=True)

"""The distance between each match and its scan."""

from typing import ClassVar

import attrs
import numpy as np

from fexframe import BaseStudy, Record, Registered
from fexframe.geometry import nearest_anchors
from fexframe.studies import Ranking


@attrs.frozen(kw_only=True)
class Example(BaseStudy):
    """Compares variants by how closely their matches lie on the scans.

    Attributes:
        tolerance_mm: The maximum distance of a vertex that counts as on the scan.
    """

    tolerance_mm: float = attrs.field(default=0.5, validator=attrs.validators.gt(0))

    title: ClassVar[str] = "Distance from the scan"
    ranking: ClassVar[Ranking] = {"failed": "min", "error": "min"}

    def measure(
        self, record: Record, match: Registered, neutral: Registered | None
    ) -> dict[str, float]:
        """Return one scan's values. Each becomes a column, and its mean a metric."""
        scan, vertices = match.face.mesh, match.vertices[match.supported]
        closest_points = nearest_anchors(vertices, scan).on(scan.vertices)
        distances = np.linalg.norm(closest_points - vertices, axis=1)
        return {"error": distances.mean(), "on_scan": np.mean(distances < self.tolerance_mm)}

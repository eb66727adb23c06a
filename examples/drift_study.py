"""A study in one file: `fexframe run examples/drift.toml`.

The cranium is nearly rigid in a smile, so displacement there is matching error. This needs no
ground truth, and so compares matchers on any scans that include each subject's neutral.
"""

from typing import ClassVar

import attrs
import numpy as np

from fexframe import BaseStudy, Record, Registered, ScanError
from fexframe.geometry import fit_similarity
from fexframe.studies import Ranking


@attrs.frozen(kw_only=True)
class DriftStudy(BaseStudy):
    """Compares matchers by the residual movement of a region that should be rigid.

    Attributes:
        region: A region of the template.
    """

    region: str = "cranium"

    title: ClassVar[str] = "Drift of a rigid region"
    ranking: ClassVar[Ranking] = {"failed": "min", "error": "min"}

    def measure(
        self, record: Record, match: Registered, neutral: Registered | None
    ) -> dict[str, float]:
        if record.is_neutral:
            return {}
        if neutral is None:
            raise ScanError(f"subject '{record.subject}' has no neutral scan")
        vertex_indices = np.arange(len(match.vertices))[match.template.regions[self.region]]
        vertex_indices = vertex_indices[(match.supported & neutral.supported)[vertex_indices]]
        source, target = match.vertices[vertex_indices], neutral.vertices[vertex_indices]
        distances = np.linalg.norm(fit_similarity(source, target)(source) - target, axis=1)
        return {"error": distances.mean(), "max_drift_mm": distances.max()}

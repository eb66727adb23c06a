"""One component for each label, in the direction of its mean row."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Array, Basis


@attrs.frozen
class Example:
    """Finds a basis for (samples, d) rows.

    Attributes:
        median: Use the median row of each label, which is robust to outliers.
    """

    median: bool = False

    def decompose(self, rows: Array, labels: Sequence[str]) -> Basis:
        groups = tuple(sorted(set(labels)))
        group_rows = [rows[np.asarray(labels) == group] for group in groups]
        centres = np.array(
            [np.median(block, axis=0) if self.median else block.mean(0) for block in group_rows]
        )
        components = centres / np.linalg.norm(centres, axis=1, keepdims=True)
        return Basis(np.zeros(rows.shape[1]), components, (rows @ components.T).var(0), groups)

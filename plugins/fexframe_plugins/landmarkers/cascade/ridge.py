"""Ridge regression on more rows than fit in memory."""

import attrs
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fexframe.data import Array

_BATCH_ROW_COUNT = 1024


@attrs.define
class RidgeAccumulator:
    """Accumulates the normal equations. The last feature is a constant 1, and is not penalised."""

    _pending_rows: list[Array] = attrs.Factory(list)
    _products: Array = attrs.Factory(lambda: np.zeros(()))
    _feature_count: int = 0

    def add_rows(self, features: Array, targets: Array) -> None:
        """(rows, features) and (rows, ...) targets."""
        self._feature_count = features.shape[1]
        self._pending_rows.append(
            np.hstack([features, targets.reshape(len(features), -1)], dtype="f4")
        )
        if len(self._pending_rows) * len(features) >= _BATCH_ROW_COUNT:
            self._flush_rows()

    def solve(self, penalty: float) -> Array:
        """(features, targets) weights, for a penalty on each row."""
        self._flush_rows()
        gram = self._products[: self._feature_count, : self._feature_count].copy()
        diagonal = np.arange(len(gram) - 1)
        gram[diagonal, diagonal] += penalty * gram[-1, -1]
        factor = cho_factor(gram, overwrite_a=True)
        weights = cho_solve(factor, self._products[: self._feature_count, self._feature_count :])
        return np.asarray(weights, np.float32)

    def _flush_rows(self) -> None:
        if self._pending_rows:
            rows = np.vstack(self._pending_rows)
            self._products = np.add(self._products, rows.T @ rows, dtype=np.float64)
            self._pending_rows.clear()

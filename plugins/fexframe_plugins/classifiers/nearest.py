"""The nearest-neighbour classifier."""

from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe_plugins.classifiers.distances import (
    compute_chi_square_distances,
    compute_squared_distances,
)

_QUERY_BATCH_SIZE = 512


@attrs.define
class Nearest:
    """Scores each class by the negative distance to its nearest training sample.

    Attributes:
        distance: "chi-square", the sum of (a - b)^2 / (a + b), is for histograms. "cosine" is one
            minus the cosine similarity.
    """

    distance: Literal["euclidean", "cosine", "chi-square"] = "euclidean"
    _references: Array = attrs.field(init=False, repr=False, factory=lambda: np.empty((0, 0)))
    _class_starts: Array = attrs.field(init=False, repr=False, factory=lambda: np.empty(0, int))

    score_kind = "minus distances"

    def fit(self, features: Array, labels: Sequence[str]) -> None:
        columns = {label: column for column, label in enumerate(sorted(set(labels)))}
        class_indices = np.array([columns[label] for label in labels])
        order = np.argsort(class_indices, kind="stable")
        self._references = self._prepare_features(features)[order]
        self._class_starts = np.searchsorted(class_indices[order], np.arange(len(columns)))

    def scores(self, features: Array) -> Array:
        if features.shape[1] != (expected_count := self._references.shape[1]):
            raise FexframeError(
                f"features must have {expected_count} columns, as in fit(), got {features.shape[1]}"
            )
        scores = np.empty((len(features), len(self._class_starts)))
        for start in range(0, len(features), _QUERY_BATCH_SIZE):
            batch = slice(start, start + _QUERY_BATCH_SIZE)
            distances = self._compute_distances(self._prepare_features(features[batch]))
            min_distances = np.minimum.reduceat(distances, self._class_starts, axis=1)
            scores[batch] = -np.maximum(min_distances, 0)
        return scores

    def _prepare_features(self, features: Array) -> Array:
        if self.distance == "chi-square":
            if (minimum := features.min(initial=0)) < 0:
                raise FexframeError(
                    f"distance = 'chi-square' requires non-negative features, got {minimum:.3g}; "
                    "use 'cosine' or 'euclidean'"
                )
            return np.ascontiguousarray(features, np.float32)
        rows = np.asarray(features, np.float64)
        if self.distance == "cosine":
            return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1), 1e-300)[:, None])
        return rows

    def _compute_distances(self, queries: Array) -> Array:
        if self.distance == "chi-square":
            return compute_chi_square_distances(queries, self._references)
        if self.distance == "cosine":
            return np.asarray(1 - queries @ self._references.T)
        return np.asarray(np.sqrt(compute_squared_distances(queries, self._references)))

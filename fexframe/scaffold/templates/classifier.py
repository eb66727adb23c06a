"""The nearest class mean."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Array


@attrs.define
class Example:
    """Scores a sample by its distance from each class's mean.

    Attributes:
        norm: The order of the Minkowski distance: 2 is Euclidean, and 1 is Manhattan.
    """

    norm: float = attrs.field(default=2.0, validator=attrs.validators.ge(1))
    means: Array = attrs.field(init=False, repr=False)

    def fit(self, features: Array, labels: Sequence[str]) -> None:
        label_array = np.asarray(labels)
        self.means = np.array(
            [features[label_array == name].mean(0) for name in sorted(set(labels))]
        )

    def scores(self, features: Array) -> Array:
        """Return (samples, classes) negative distances, in the order of the sorted labels."""
        distances = [np.linalg.norm(features - mean, self.norm, axis=1) for mean in self.means]
        return -np.column_stack(distances)

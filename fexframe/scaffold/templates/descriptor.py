"""Vertex displacements from the subject's neutral face."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Array, Sample
from fexframe.kinds import Needs


@attrs.define
class Example:
    """Selects the displacement coordinates of highest variance in the training samples.

    Attributes:
        feature_count: The number of coordinates to select.
    """

    feature_count: int = attrs.field(default=200, validator=attrs.validators.ge(1))
    selected_indices: Array = attrs.field(init=False, repr=False)

    needs = Needs(shape=True, neutral=True)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        variances = np.var([sample.residual.ravel() for sample in samples], axis=0)
        self.selected_indices = np.argsort(variances)[-self.feature_count :]

    def transform(self, samples: Sequence[Sample]) -> Array:
        return np.array([sample.residual.ravel()[self.selected_indices] for sample in samples])

"""A descriptor in one file.

fexframe plugins check examples/landmark_distances.py:LandmarkDistances
"""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.spatial.distance import pdist

from fexframe.data import Array, Sample, stack_landmarks
from fexframe.kinds import Needs


@attrs.define
class LandmarkDistances:
    """The 136 distances between the 17 landmarks. It needs no neutral scan.

    Attributes:
        standardise: Divide each distance by its standard deviation in the training samples.
    """

    standardise: bool = True
    spread: Array = attrs.field(init=False, repr=False)

    needs = Needs(shape=True)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        self.spread = compute_distances(samples).std(0)

    def transform(self, samples: Sequence[Sample]) -> Array:
        return compute_distances(samples) / (self.spread if self.standardise else 1)


def compute_distances(samples: Sequence[Sample]) -> Array:
    return np.array([pdist(stack_landmarks(sample.landmarks)) for sample in samples])

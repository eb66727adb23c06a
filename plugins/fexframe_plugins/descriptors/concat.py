"""Feature-level fusion of descriptors."""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import deep_iterable, gt, min_len

from fexframe.components import declare_fitted_field
from fexframe.data import Array, Sample
from fexframe.kinds import Descriptor, Needs


@attrs.define(eq=False)
class Concat:
    """The concatenated features of several descriptors.

    Each part is centred and scaled to unit total variance on the training samples, so that its
    influence does not depend on its unit or its length.

    Attributes:
        parts: The descriptors, of shape or of images.
        weights: A factor for each part; by default 1.
    """

    parts: tuple[Descriptor, ...] = attrs.field(validator=min_len(1))
    weights: tuple[float, ...] = attrs.field(default=(), validator=deep_iterable(gt(0)))
    means: list[Array] = declare_fitted_field("centres")
    scales: list[float] = declare_fitted_field("factors")

    def __attrs_post_init__(self) -> None:
        if self.weights and len(self.weights) != len(self.parts):
            raise ValueError(
                f"'weights' must have {len(self.parts)} entries, one per part, "
                f"got {len(self.weights)}"
            )

    @property
    def needs(self) -> Needs:
        return Needs.union(part.needs for part in self.parts)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        self.means, self.scales = [], []
        for part, weight in zip(self.parts, self.weights or [1.0] * len(self.parts), strict=True):
            part.fit(samples, labels)
            features = part.transform(samples)
            self.means.append(features.mean(0))
            self.scales.append(weight / (float(np.sqrt(features.var(0).sum())) or 1.0))

    def transform(self, samples: Sequence[Sample]) -> Array:
        parts = zip(self.parts, self.means, self.scales, strict=True)
        return np.hstack([(part.transform(samples) - mean) * scale for part, mean, scale in parts])

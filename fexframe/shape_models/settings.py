"""The settings of a morphable model."""

import attrs

from fexframe.components.factory import slot
from fexframe.kinds import Aligner, Decomposer
from fexframe.matching.settings import MatchSettings


@attrs.frozen(kw_only=True)
class ModelDecomposers:
    """The decomposers of a morphable model's `identity`, `expression` and `groupwise` bases."""

    identity: Decomposer = slot("decomposer", "pca", components=60, centre="mean")
    expression: Decomposer = slot("decomposer", "pca", components=60)
    groupwise: Decomposer = slot("decomposer", "groupwise-pca", components=20)


@attrs.frozen(kw_only=True)
class ModelSettings(MatchSettings):
    """The settings of matching, the `aligner`, and the decomposers of the `model`."""

    aligner: Aligner = slot("aligner", "procrustes")
    model: ModelDecomposers = attrs.Factory(ModelDecomposers)

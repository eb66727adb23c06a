"""Eigenfaces and Fisherfaces: the coefficients of an image in a fitted basis."""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import ge

from fexframe.components import declare_fitted_field, slot
from fexframe.data import Array, Basis, Sample
from fexframe.errors import FexframeError
from fexframe.kinds import Decomposer, Needs, Renderer
from fexframe_plugins.descriptors.image_planes import Channels, extract_planes
from fexframe_plugins.descriptors.sample_matrices import fit_centred_basis

_BATCH_SIZE = 1024


@attrs.define(eq=False)
class Eigenfaces:
    """Turk and Pentland's eigenfaces, with paper B's settings. Use the cosine distance.

    Attributes:
        image: The renderer of the input image.
        basis: The decomposer; by default a PCA that keeps 90% of the variance.
        drop: The number of leading components to discard; they mostly encode lighting.
        equalise: Apply histogram equalisation first.
        channels: "grey" converts a colour image to greyscale; "each" keeps every channel.
    """

    image: Renderer = slot("renderer", "texture")
    basis: Decomposer = slot("decomposer", "pca", variance=0.9, centre="mean")
    drop: int = attrs.field(default=3, validator=ge(0))
    equalise: bool = True
    channels: Channels = "grey"
    fitted_basis: Basis = declare_fitted_field("learned")

    @property
    def needs(self) -> Needs:
        return Needs(pictures=(self.image,))

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        # Images are centred on the mean face even if the decomposer uses centre = "zero".
        self.fitted_basis = fit_centred_basis(self.basis, self._stack_images(samples), labels)
        if len(self.fitted_basis) <= self.drop:
            raise FexframeError(
                f"the basis must have more than drop = {self.drop} components, "
                f"got {len(self.fitted_basis)} from {len(samples)} images"
            )

    def transform(self, samples: Sequence[Sample]) -> Array:
        batches = map(self._stack_images, itertools.batched(samples, _BATCH_SIZE, strict=False))
        return np.vstack([self.fitted_basis.project(rows) for rows in batches])[:, self.drop :]

    def _stack_images(self, samples: Sequence[Sample]) -> Array:
        images = [
            extract_planes(sample, self.image, self.channels, equalise=self.equalise)
            for sample in samples
        ]
        if len(shapes := sorted({image.shape for image in images})) > 1:
            raise FexframeError(f"all images must have one shape, got {shapes[0]} and {shapes[1]}")
        return np.array(images).reshape(len(samples), -1)


@attrs.define(eq=False)
class Fisherfaces(Eigenfaces):
    """Belhumeur's Fisherfaces: the directions that best separate the labels.

    Attributes:
        image: The renderer of the input image.
        basis: The decomposer; by default Fisher's discriminants after a PCA.
        drop: The number of leading components to discard.
        equalise: Apply histogram equalisation first.
        channels: "grey" converts a colour image to greyscale; "each" keeps every channel.
    """

    basis: Decomposer = slot("decomposer", "lda", shrinkage=0.5)
    drop: int = attrs.field(default=0, validator=ge(0))

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        if len(set(labels)) == len(labels):
            raise FexframeError(
                f"LDA requires several images per subject, got 1 for each of {len(labels)}; "
                "add a background set with repeated subjects"
            )
        super().fit(samples, labels)

"""Paper A's FEx-D."""

from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from fexframe.components import compute_validated_basis, declare_fitted_field, slot
from fexframe.data import Array, Basis, Sample
from fexframe.kinds import Decomposer, Needs
from fexframe_plugins.descriptors.sample_matrices import (
    compute_inner_products,
    fit_centred_basis,
    stack_residuals,
    stack_shapes,
)


@attrs.define(eq=False)
class Projection:
    """The least-squares coefficients of a scan in a basis fitted to the training scans.

    Attributes:
        basis: The decomposer.
        of: "residual" projects the displacement from the subject's neutral scan; "shape" projects
            the displacement from the mean face, and requires no neutral scan.
    """

    basis: Decomposer = slot("decomposer", "pca", components=13)
    of: Literal["residual", "shape"] = "residual"
    fitted_basis: Basis = declare_fitted_field("learned")

    @property
    def needs(self) -> Needs:
        return Needs(shape=True, neutral=self.of == "residual")

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        fit_basis = compute_validated_basis if self.of == "residual" else fit_centred_basis
        self.fitted_basis = fit_basis(self.basis, self._stack_samples(samples), labels)

    def transform(self, samples: Sequence[Sample]) -> Array:
        products = compute_inner_products(self.fitted_basis, self._stack_samples(samples))
        components = self.fitted_basis.components
        return np.asarray(products @ np.linalg.pinv(components @ components.T))

    def _stack_samples(self, samples: Sequence[Sample]) -> Array:
        return stack_residuals(samples) if self.of == "residual" else stack_shapes(samples)

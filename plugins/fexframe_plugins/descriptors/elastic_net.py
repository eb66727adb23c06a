"""Paper A's FEx-D'."""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import ge, gt

from fexframe.components import compute_validated_basis, declare_fitted_field, slot
from fexframe.data import Array, Basis, Sample
from fexframe.kinds import Decomposer, Needs
from fexframe_plugins.descriptors.sample_matrices import compute_inner_products, stack_residuals

_MAX_ITERATIONS = 2000
_CONVERGENCE_TOLERANCE = 1e-7


@attrs.define(eq=False)
class ElasticNet:
    """The coefficients e that minimise |residual - V e|^2 + l1 |e|_1 + l2 |e|^2.

    The residual is in millimetres and the columns of V have unit length. The penalties regularise
    the coefficients of a basis whose groups are correlated.

    Attributes:
        basis: The decomposer that fits V.
        l1: The weight of the L1 (lasso) penalty.
        l2: The weight of the L2 (ridge) penalty.
    """

    basis: Decomposer = slot("decomposer", "groupwise-pca")
    l1: float = attrs.field(default=1.0, validator=ge(0))
    l2: float = attrs.field(default=1.0, validator=gt(0))
    fitted_basis: Basis = declare_fitted_field("learned")

    @property
    def needs(self) -> Needs:
        return Needs(shape=True, neutral=True)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        self.fitted_basis = compute_validated_basis(self.basis, stack_residuals(samples), labels)

    def transform(self, samples: Sequence[Sample]) -> Array:
        """Solve by cyclic coordinate descent, vectorised over `samples`."""
        basis = self.fitted_basis
        products = np.ascontiguousarray(compute_inner_products(basis, stack_residuals(samples)).T)
        gram = basis.components @ basis.components.T
        divisors = np.diag(gram) + self.l2
        np.fill_diagonal(gram, 0)
        coefficients = np.zeros_like(products)
        for _ in range(_MAX_ITERATIONS):
            previous_coefficients = coefficients.copy()
            for index, product in enumerate(products):
                correlation = product - gram[index] @ coefficients
                correlation -= correlation.clip(-self.l1 / 2, self.l1 / 2)  # soft thresholding
                coefficients[index] = correlation / divisors[index]
            max_change = np.abs(coefficients - previous_coefficients).max()
            if max_change <= _CONVERGENCE_TOLERANCE * np.abs(coefficients).max():
                break
        return coefficients.T

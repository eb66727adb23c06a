"""A linear basis, the result of a decomposer."""

from typing import Self

import attrs
import numpy as np

from fexframe.data.mesh import Array


@attrs.frozen(eq=False)
class Basis:
    """Directions of variation about an origin.

    Attributes:
        origin: (d,) the instance whose coefficients are all 0.
        components: (k, d) rows of unit length. Those of different groups need not be orthogonal.
        variances: (k,) the variance along each component.
        groups: The label of each component's training rows, or "" if it was fitted to all rows.
    """

    origin: Array
    components: Array
    variances: Array
    groups: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.components)

    def instance(self, coefficients: Array) -> Array:
        """Return the (..., d) rows that (..., k) `coefficients` reconstruct."""
        return np.asarray(self.origin + coefficients @ self.components)

    def project(self, rows: Array) -> Array:
        """Return the (..., k) least-squares coefficients of (..., d) `rows`."""
        gram_matrix = self.components @ self.components.T
        return np.asarray((rows - self.origin) @ self.components.T @ np.linalg.pinv(gram_matrix))

    def select(self, selection: Array) -> Self:
        """Return a basis of the components in `selection`, a (k,) mask or an index array."""
        indices = np.arange(len(self))[selection]
        groups = tuple(self.groups[index] for index in indices)
        return type(self)(self.origin, self.components[indices], self.variances[indices], groups)

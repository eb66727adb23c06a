"""Fisher's linear discriminant analysis."""

from collections.abc import Sequence

import attrs
import numpy as np
import scipy
from attrs.validators import ge, le, optional

from fexframe.data import Array, Basis
from fexframe.errors import FexframeError
from fexframe_plugins.decomposers.pca import Pca


@attrs.frozen
class Lda:
    """The directions that best separate the labels, within the leading principal components.

    `Basis.project` returns the discriminant scores. The components are the activation patterns of
    those scores, which can be rendered; they are not the discriminant filters.

    Attributes:
        components: The maximum number of components; the limit is the label count minus one.
        principal: The dimension of the PCA subspace; by default rows minus labels.
        shrinkage: The weight of the scaled identity matrix in the within-class scatter, which
            regularises small samples.
    """

    components: int | None = attrs.field(default=None, validator=optional(ge(1)))
    principal: int | None = attrs.field(default=None, validator=optional(ge(1)))
    shrinkage: float = attrs.field(default=0.1, validator=[ge(1e-9), le(1)])

    def decompose(self, rows: Array, labels: Sequence[str]) -> Basis:
        _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if (class_count := len(class_sizes)) < 2:
            raise FexframeError(f"lda requires at least 2 distinct labels, got {class_count}")
        dimension = self.principal or max(len(rows) - class_count, class_count - 1)
        subspace = Pca(dimension, centre="mean").decompose(rows, labels)
        points = (rows - subspace.origin) @ subspace.components.T
        means = np.array([points[class_indices == index].mean(0) for index in range(class_count)])
        deviations = points - means[class_indices]
        within_scatter = deviations.T @ deviations
        # With one row per class the scatter is zero, and the scale of the target is arbitrary.
        shrinkage_target = (np.trace(within_scatter) / len(subspace) or 1.0) * np.eye(len(subspace))
        within_scatter += self.shrinkage * (shrinkage_target - within_scatter)
        filters = scipy.linalg.eigh((means.T * class_sizes) @ means, within_scatter)[1].T[::-1]
        filters = filters[: min(class_count - 1, self.components or class_count)]
        filters *= np.where(filters @ means[0] < 0, -1, 1)[:, None]
        patterns = np.linalg.pinv(filters).T
        norms = np.linalg.norm(patterns, axis=1)
        variances = (points @ filters.T * norms).var(0, ddof=1)
        components = patterns / norms[:, None] @ subspace.components
        return Basis(subspace.origin, components, variances, ("",) * len(components))

"""Principal component analysis, of all rows or of each label's rows."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
import numpy as np
import scipy
from attrs.validators import deep_mapping, ge, gt, instance_of, le, optional

from fexframe.data import Array, Basis
from fexframe.errors import FexframeError


@attrs.frozen
class Pca:
    """The directions of greatest variance. Their number is limited by the rank of the rows.

    Attributes:
        components: The maximum number of components; by default all.
        variance: Keep the fewest components that explain this fraction of the variance.
        skip: The number of leading components to discard, as eigenfaces do to remove lighting.
        centre: "zero" keeps the origin of the rows, which for residuals is the neutral face.
            "mean" subtracts their mean.
    """

    components: int | None = attrs.field(default=None, validator=optional(ge(1)))
    variance: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))
    skip: int = attrs.field(default=0, validator=ge(0))
    centre: Literal["zero", "mean"] = "zero"

    def decompose(self, rows: Array, labels: Sequence[str]) -> Basis:
        rows, origin = _centre_rows(rows, self.centre)
        max_count = self.components and self.components + self.skip
        axes, eigenvalues = _compute_principal_axes(rows, max_count)
        end = rank = len(axes)
        if self.variance is not None and end > self.skip:
            total = np.square(rows).sum(dtype=np.float64) - eigenvalues[: self.skip].sum()
            explained_fractions = np.cumsum(eigenvalues[self.skip :]) / total
            end = self.skip + 1 + int(np.searchsorted(explained_fractions, self.variance))
        axes, eigenvalues = axes[self.skip : end], eigenvalues[self.skip : end]
        if not len(axes):
            raise FexframeError(
                f"pca requires rank > skip = {self.skip}; {len(rows)} samples have rank {rank}"
            )
        degrees_of_freedom = len(rows) - (self.centre == "mean")
        return Basis(origin, axes, eigenvalues / degrees_of_freedom, ("",) * len(axes))


@attrs.frozen
class GroupwisePca:
    """A PCA of each label's rows, with a common origin. Different groups are not orthogonal.

    Attributes:
        components: The maximum number of components for each label.
        per_label: Overrides of `components`, such as `{ happiness = 2 }`. A study validates the
            labels against all its scans, since a fold may lack one.
        variance: Keep the fewest components that explain this fraction of each label's variance.
        centre: "zero", or the "mean" of all rows.
    """

    components: int = attrs.field(default=6, validator=ge(1))
    per_label: Mapping[str, int] = attrs.field(
        factory=dict, validator=deep_mapping(instance_of(str), ge(1)), metadata={"by_label": True}
    )
    variance: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))
    centre: Literal["zero", "mean"] = "zero"

    def decompose(self, rows: Array, labels: Sequence[str]) -> Basis:
        rows, origin = _centre_rows(rows, self.centre)
        bases = {
            label: Pca(self.per_label.get(label, self.components), self.variance).decompose(
                rows[np.asarray(labels) == label], ()
            )
            for label in sorted(set(labels))
        }
        return Basis(
            origin,
            np.concatenate([basis.components for basis in bases.values()]),
            np.concatenate([basis.variances for basis in bases.values()]),
            tuple(label for label, basis in bases.items() for _ in range(len(basis))),
        )


def _centre_rows(rows: Array, centre: Literal["zero", "mean"]) -> tuple[Array, Array]:
    """Return `rows` minus their origin, and the origin. float32 is kept, for speed."""
    rows = np.asarray(rows, np.result_type(rows.dtype, np.float32))
    if centre == "zero":
        return rows, np.zeros(rows.shape[1])
    origin = rows.mean(0, np.float64)
    return rows - origin.astype(rows.dtype), origin


def _compute_principal_axes(rows: Array, max_count: int | None) -> tuple[Array, Array]:
    """Return the (k, d) leading eigenvectors of `rows.T @ rows`, and their eigenvalues.

    k is limited by `max_count` and the numerical rank. Each vector's largest entry is positive.
    """
    is_wide = rows.shape[0] < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    size = len(gram)
    index_range = None if max_count is None or max_count >= size else (size - max_count, size - 1)
    eigenvalues, vectors = scipy.linalg.eigh(gram.astype(np.float64), subset_by_index=index_range)
    eigenvalues, vectors = eigenvalues[::-1], vectors.T[::-1]
    is_nonzero = eigenvalues > eigenvalues[0] * np.finfo(gram.dtype).eps * np.sqrt(max(rows.shape))
    axes = vectors[is_nonzero].astype(gram.dtype)
    axes = (axes @ rows if is_wide else axes).astype(np.float64)
    largest_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(1)]
    axes *= (np.sign(largest_entries) / np.linalg.norm(axes, axis=1))[:, None]
    return axes, eigenvalues[is_nonzero]

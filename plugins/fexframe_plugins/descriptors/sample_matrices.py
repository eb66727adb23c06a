"""Data matrices of samples, for the descriptors that fit a linear basis."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.components import compute_validated_basis
from fexframe.data import Array, Basis, Sample
from fexframe.errors import FexframeError
from fexframe.kinds import Decomposer


def stack_residuals(samples: Sequence[Sample]) -> Array:
    """Return the (samples, 3n) residuals of `samples`."""
    first_residual = samples[0].residual
    rows = np.empty((len(samples), first_residual.size), first_residual.dtype)
    for row, sample in zip(rows, samples, strict=True):
        row[:] = sample.residual.ravel()
    return rows


def stack_shapes(samples: Sequence[Sample]) -> Array:
    """Return the (samples, 3n) shapes of `samples`."""
    shapes = [sample.shape.ravel() for sample in samples if sample.shape is not None]
    if missing_count := len(samples) - len(shapes):
        raise FexframeError(f"the descriptor needs 3D scans; {missing_count} samples have no shape")
    return np.array(shapes)


def fit_centred_basis(decomposer: Decomposer, rows: Array, labels: Sequence[str]) -> Basis:
    """Return `decomposer`'s basis of (m, d) `rows` with `labels`, about the mean row."""
    mean = rows.mean(0, np.float64)
    basis = compute_validated_basis(decomposer, rows - mean.astype(rows.dtype), labels)
    return attrs.evolve(basis, origin=basis.origin + mean)


def compute_inner_products(basis: Basis, rows: Array) -> Array:
    """Return `(rows - basis.origin) @ basis.components.T` without copying `rows`."""
    products = rows @ basis.components.T.astype(np.result_type(rows.dtype, np.float32))
    return np.asarray(products - basis.components @ basis.origin)

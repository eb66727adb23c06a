"""Davies's three metrics of a shape model. Distances are RMS over vertices, in millimetres."""

from collections.abc import Sequence

import numpy as np

from fexframe.components.factory import create
from fexframe.data import Array, Basis
from fexframe.shape_models.decomposition import decompose_rows

_MAX_MODE_COUNT = 60
_FOLD_COUNT = 5
_SAMPLE_COUNT = 200


def compute_compactness(rows: Array) -> Array:
    """Return the fraction of the sum of squares of (m, 3n) `rows` that 1, 2, ... modes explain."""
    return np.cumsum(_fit_pca(rows).variances * len(rows) / np.square(rows).sum())


def compute_generalisation(rows: Array, subjects: Sequence[str], *, centre: bool) -> Array:
    """Return the held-out reconstruction error of (m, 3n) `rows` with 0, 1, ... modes, in mm.

    Folds are grouped by `subjects`. With `centre`, each PCA is about its training mean.
    """
    fold_indices = np.unique(subjects, return_inverse=True)[1] % _FOLD_COUNT
    fold_errors = []
    for test_mask in fold_indices == np.unique(fold_indices)[:, None]:
        origin = rows[~test_mask].mean(0) if centre else 0
        test_rows = rows[test_mask] - origin
        coefficients = test_rows @ _fit_pca(rows[~test_mask] - origin).components.T
        explained_squares = np.cumsum(np.pad(np.square(coefficients), ((0, 0), (1, 0))), axis=1)
        squared_errors = np.square(test_rows).sum(1, keepdims=True) - explained_squares
        fold_errors.append(_convert_to_rms(squared_errors, rows.shape[1] // 3))
    column_count = min(errors.shape[1] for errors in fold_errors)
    return np.asarray(np.concatenate([errors[:, :column_count] for errors in fold_errors]).mean(0))


def compute_specificity(rows: Array, basis: Basis) -> Array:
    """Return the mean distance in mm from samples of `basis` to the nearest of (m, 3n) `rows`.

    The entries are for 1, 2, ... modes.
    """
    rng, rows = np.random.default_rng(0), rows - basis.origin
    samples = rng.normal(0, np.sqrt(basis.variances), (_SAMPLE_COUNT, len(basis)))
    gram, products = basis.components @ basis.components.T, basis.components @ rows.T
    row_squares, distances = np.square(rows).sum(1), []
    for mode_count in range(1, len(basis) + 1):
        coefficients = samples[:, :mode_count]
        squared_distances = (coefficients @ gram[:mode_count, :mode_count] * coefficients).sum(1)
        squared_distances += (row_squares - 2 * coefficients @ products[:mode_count]).min(1)
        distances.append(_convert_to_rms(squared_distances, rows.shape[1] // 3).mean())
    return np.array(distances)


def _fit_pca(rows: Array) -> Basis:
    return decompose_rows(create("decomposer", "pca", components=_MAX_MODE_COUNT), rows, ())


def _convert_to_rms(sums_of_squares: Array, vertex_count: int) -> Array:
    return np.asarray(np.sqrt(sums_of_squares.clip(0) / vertex_count))

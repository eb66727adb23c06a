"""Permutation tests of an F ratio, over all points and at each point."""

from collections.abc import Iterable, Iterator

import attrs
import numpy as np

from fexframe.data import Array

# A permutation that reproduces the observed partition must count, in spite of rounding.
TIE_FACTOR = 1 - 1e-9
MIN_SUBJECT_COUNT = 3

_BATCH_ROW_COUNT = 256


@attrs.frozen(eq=False)
class PermutationTest:
    """The fractions of permutations, the observed one included, with at least the observed F.

    Attributes:
        p: For the sums of squares over all points.
        point_p: (n,) for each point, uncorrected.
        point_p_corrected: (n,) against the maximum F over the points, which controls the
            family-wise error rate.
    """

    p: float
    point_p: Array
    point_p_corrected: Array


def run_permutation_test(
    effect: Array, residual: Array, batches: Iterable[tuple[Array, Array]]
) -> PermutationTest:
    """Compare the (n,) `effect` and `residual` sums of squares with (b, n) permuted `batches`."""
    min_denominator = 1e-12 * (effect + residual).mean()

    def compute_ratios(numerators: Array, denominators: Array) -> Array:
        return np.asarray(numerators / np.maximum(denominators, min_denominator))

    overall_threshold = compute_ratios(effect.sum(), residual.sum()) * TIE_FACTOR
    point_thresholds = compute_ratios(effect, residual) * TIE_FACTOR
    total_count = overall_count = 1
    point_counts, maximum_counts = np.ones((2, len(effect)))
    for effects, residuals in batches:
        ratios = compute_ratios(effects, residuals)
        total_count += len(ratios)
        overall_count += int(
            np.sum(compute_ratios(effects.sum(1), residuals.sum(1)) >= overall_threshold)
        )
        point_counts += np.sum(ratios >= point_thresholds, axis=0)
        maximum_counts += np.sum(ratios.max(1, keepdims=True) >= point_thresholds, axis=0)
    return PermutationTest(
        overall_count / total_count, point_counts / total_count, maximum_counts / total_count
    )


def iterate_batch_sizes(permutation_count: int, rows_per_permutation: int = 1) -> Iterator[int]:
    """Yield sizes that sum to `permutation_count`, so that memory does not grow with it."""
    size = max(_BATCH_ROW_COUNT // rows_per_permutation, 1)
    for start in range(0, permutation_count, size):
        yield min(size, permutation_count - start)


def sum_point_squares(values: Array) -> Array:
    """Return the (..., n) sums of squares of (..., rows, n, d) `values`."""
    return np.asarray(np.einsum("...rnd,...rnd->...n", values, values))


def average_by_index(values: Array, indices: Array) -> Array:
    """Return the mean of the (rows, ...) `values` for each of `indices`, which count from 0."""
    counts = np.bincount(indices)
    sums = np.zeros((len(counts), *values.shape[1:]))
    for index, row in zip(indices, values, strict=True):
        sums[index] += row
    sums /= counts.reshape(-1, *[1] * (values.ndim - 1))
    return sums

"""Pairwise distances between feature vectors."""

import numpy as np

from fexframe.data import Array
from fexframe.geometry import compile_kernel

# A block of this many bins and references fits in the CPU cache.
_BIN_BLOCK_SIZE, _REFERENCE_BLOCK_SIZE = 256, 256
_MIN_BIN_VALUE = 1e-18


def compute_squared_distances(queries: Array, references: Array) -> Array:
    """Return the (queries, references) squared Euclidean distances, by one matrix product."""
    squared_norms = np.square(queries).sum(1)[:, None] + np.square(references).sum(1)
    return np.asarray(np.maximum(squared_norms - 2 * (queries @ references.T), 0))


def compute_chi_square_distances(queries: Array, references: Array) -> Array:
    """Return the (queries, references) distances of float32 histograms, to 1e-5 of their sums.

    (a - b)^2 / (a + b) = a + b - 4 / (1/a + 1/b), so only a query's non-zero bins are visited.
    """
    distances = np.zeros((len(queries), len(references)))
    for bin_start in range(0, queries.shape[1], _BIN_BLOCK_SIZE):
        bins = slice(bin_start, bin_start + _BIN_BLOCK_SIZE)
        rows, columns = np.nonzero(queries[:, bins] > _MIN_BIN_VALUE)
        row_starts = np.searchsorted(rows, np.arange(len(queries) + 1))
        csr_arrays = row_starts, np.ascontiguousarray(columns), 1 / queries[:, bins][rows, columns]
        for start in range(0, len(references), _REFERENCE_BLOCK_SIZE):
            block = references[start : start + _REFERENCE_BLOCK_SIZE, bins]
            block = 1 / np.maximum(block, _MIN_BIN_VALUE)
            _accumulate_harmonic_terms(*csr_arrays, np.ascontiguousarray(block.T), distances, start)
    distances *= -4
    distances += queries.sum(1, dtype=np.float64)[:, None]
    distances += references.sum(1, dtype=np.float64)
    return distances


@compile_kernel
def _accumulate_harmonic_terms(
    row_starts: Array, bins: Array, reciprocals: Array, block: Array, sums: Array, offset: int
) -> None:
    """Add 1 / (1/a + 1/b), summed over bins, to the columns of `sums` from `offset`.

    `row_starts`, `bins` and `reciprocals` are the queries' 1/a in CSR format. `block` is the
    (bins, references) matrix of 1/b.
    """
    width = block.shape[1]
    block_sums = np.empty(width, np.float32)
    for query in range(len(sums)):
        for column in range(width):
            block_sums[column] = 0
        start, end = row_starts[query], row_starts[query + 1]
        for i in range(start, end - 3, 4):
            a0, a1, b0, b1 = reciprocals[i], reciprocals[i + 1], block[bins[i]], block[bins[i + 1]]
            a2, a3 = reciprocals[i + 2], reciprocals[i + 3]
            b2, b3 = block[bins[i + 2]], block[bins[i + 3]]
            for column in range(width):  # two bins share each division
                s0, s1 = a0 + b0[column], a1 + b1[column]
                s2, s3 = a2 + b2[column], a3 + b3[column]
                block_sums[column] += (s0 + s1) / (s0 * s1) + (s2 + s3) / (s2 * s3)
        for i in range(end - (end - start) % 4, end):
            a0, b0 = reciprocals[i], block[bins[i]]
            for column in range(width):
                block_sums[column] += np.float32(1) / (a0 + b0[column])
        query_sums = sums[query, offset:]
        for column in range(width):
            query_sums[column] += block_sums[column]

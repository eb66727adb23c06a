"""Compresses a sequence of poses into morph targets and a track of their weights.

A rig is non-linear: the jaw rotates, and the eyelids follow the eyeballs. The targets are therefore
the singular vectors of the posed frames, and not one target for each parameter.
"""

from collections.abc import Iterable

import numpy as np

from fexframe.data import Array
from fexframe.geometry.surface import lengths
from fexframe.io.gltf_writer import Track

TOLERANCE_MM = 0.1
"""The maximum reconstruction error of any vertex in any frame."""

_BASIS_TOLERANCE_MM = 0.4 * TOLERANCE_MM
_FRAME_BATCH_SIZE = 64


def fit_morph_track(
    name: str, times: Array, displacements: Iterable[Array]
) -> tuple[dict[str, Array], Track]:
    """Return targets `NAME_1`, `NAME_2`, ... and a track `name` with weights from -1 to 1.

    `displacements` yields one (n, 3) array for each of `times`. The arrays are not stored, so
    memory use is nearly independent of the frame count.
    """
    basis, coefficients = _build_incremental_basis(displacements)
    singular_vectors = np.linalg.svd(coefficients, full_matrices=False)[2]
    basis, coefficients = singular_vectors @ basis, coefficients @ singular_vectors.T
    rank = _find_min_rank(basis, coefficients)
    scales = np.maximum(abs(coefficients[:, :rank]).max(0), 1e-12)
    target_names = [f"{name}_{index + 1}" for index in range(rank)]
    targets = (basis[:rank] * scales[:, None]).reshape(rank, -1, 3)
    weights = (coefficients[:, :rank] / scales).T
    track = Track(name, times, dict(zip(target_names, weights, strict=True)))
    return dict(zip(target_names, targets, strict=True)), track


def _build_incremental_basis(displacements: Iterable[Array]) -> tuple[Array, Array]:
    """Return a (k, 3n) Gram-Schmidt basis of `displacements`, and (frames, k) coefficients."""
    basis = np.empty((0, 0))
    rows: list[Array] = []
    for displacement in displacements:
        if not rows:
            basis = np.eye(1, displacement.size)  # A static sequence also needs one target.
        row = basis @ displacement.ravel()
        residual = displacement.ravel() - row @ basis
        if _compute_max_length(residual) > _BASIS_TOLERANCE_MM:
            norm = np.linalg.norm(residual)
            basis, row = np.vstack([basis, residual / norm]), np.append(row, norm)
        rows.append(row)
    return basis, np.array([np.pad(row, (0, len(basis) - len(row))) for row in rows])


def _find_min_rank(basis: Array, coefficients: Array) -> int:
    """Bisect for the number of leading rows of `basis` that meets `TOLERANCE_MM` in every frame."""
    batches = np.array_split(coefficients, -(-len(coefficients) // _FRAME_BATCH_SIZE))
    lower_bound, upper_bound = 0, len(basis)
    while upper_bound - lower_bound > 1:
        rank = (lower_bound + upper_bound) // 2
        errors = (_compute_max_length(batch[:, rank:] @ basis[rank:]) for batch in batches)
        if all(error <= TOLERANCE_MM - _BASIS_TOLERANCE_MM for error in errors):
            upper_bound = rank
        else:
            lower_bound = rank
    return upper_bound


def _compute_max_length(displacements: Array) -> float:
    return float(lengths(displacements.reshape(-1, 3)).max())

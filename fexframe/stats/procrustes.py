"""Generalised Procrustes analysis, and principal components of the superimposed shapes."""

import numpy as np
import scipy

from fexframe.data import Array
from fexframe.geometry.transforms import solve_kabsch

_MAX_ITERATION_COUNT = 50
_TOLERANCE = 1e-10


def compute_centroid_sizes(shapes: Array) -> Array:
    """Return the root sum of squared distances from the centroid of each of (s, n, 3) `shapes`."""
    return np.array([np.linalg.norm(shape - shape.mean(0)) for shape in shapes])


def superimpose_shapes(shapes: Array, reference: Array, *, scale: bool = True) -> Array:
    """Return (s, n, 3) `shapes`, centred and rotated to their mean without reflection.

    Args:
        reference: (n, 3) points that set only the orientation of the result.
        scale: Also scale to unit centroid size, and project onto the tangent space at the mean.
    """
    aligned = shapes - shapes.mean(1, keepdims=True)
    if scale:
        aligned /= compute_centroid_sizes(aligned)[:, None, None]
    consensus = reference - reference.mean(0)
    for _ in range(_MAX_ITERATION_COUNT):
        for shape, rotation in zip(aligned, solve_kabsch(consensus.T @ aligned)[0], strict=True):
            shape[:] = shape @ rotation.T
        previous_consensus, consensus = consensus, aligned.mean(0)
        consensus /= np.linalg.norm(consensus)
        if np.linalg.norm(consensus - previous_consensus) < _TOLERANCE:
            break
    if scale:
        for shape in aligned:
            shape += (1 - np.vdot(shape, consensus)) * consensus
    return np.asarray(aligned)


def compute_principal_components(shapes: Array, max_count: int) -> tuple[Array, Array]:
    """Return up to `max_count` components of (s, n, 3) `shapes`, and their variance fractions.

    The (k, n, 3) components have unit norm, and a positive coordinate of largest magnitude.
    """
    rows = (shapes - shapes.mean(0)).reshape(len(shapes), -1)
    is_wide = rows.shape[0] < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    index_range = max(len(gram) - max_count, 0), len(gram) - 1
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=index_range)
    indices = np.flatnonzero(values > _TOLERANCE**2 * np.vdot(shapes, shapes) + 1e-12 * values[-1])
    values, vectors = values[indices[::-1]], vectors[:, indices[::-1]].T
    components = vectors @ rows / np.sqrt(values)[:, None] if is_wide else vectors
    components *= np.sign(np.take_along_axis(components, np.abs(components).argmax(1)[:, None], 1))
    return components.reshape(-1, *shapes.shape[1:]), values / np.trace(gram)

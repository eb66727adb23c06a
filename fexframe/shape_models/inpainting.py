"""Replaces the unsupported vertices of a match by harmonic interpolation of displacement."""

import functools

import scipy

from fexframe.data import Array, Template
from fexframe.errors import ScanError
from fexframe.geometry.surface import build_adjacency_matrix, find_edges
from fexframe.geometry.transforms import fit_similarity

_MIN_VALID_VERTICES = 10


def inpaint_missing_vertices(
    vertices: Array, valid_mask: Array, reference: Array, template: Template, *, rigid: bool
) -> Array:
    """Return (n, 3) `vertices` with those outside `valid_mask` interpolated.

    The interpolated quantity is the displacement from the (n, 3) `reference` shape, which is first
    aligned to the valid vertices: without scaling if `rigid`.
    """
    if (valid_count := int(valid_mask.sum())) < _MIN_VALID_VERTICES:
        raise ScanError(
            f"the scan must support at least {_MIN_VALID_VERTICES} vertices, got {valid_count}"
        )
    scale = 1.0 if rigid else None
    reference = fit_similarity(reference[valid_mask], vertices[valid_mask], scale=scale)(reference)
    laplacian_rows = _build_laplacian(template)[~valid_mask]
    right_hand_side = -laplacian_rows[:, valid_mask] @ (vertices - reference)[valid_mask]
    factorisation = scipy.sparse.linalg.splu(laplacian_rows[:, ~valid_mask].tocsc())
    vertices = vertices.copy()
    vertices[~valid_mask] = reference[~valid_mask] + factorisation.solve(right_hand_side)
    return vertices


@functools.lru_cache(maxsize=2)
def _build_laplacian(template: Template) -> scipy.sparse.csr_array:
    adjacency = build_adjacency_matrix(find_edges(template.triangles)[0], len(template.vertices))
    # The regulariser gives zero displacement to a connected component with no valid vertex.
    return scipy.sparse.csr_array(scipy.sparse.diags_array(adjacency.sum(1) + 1e-9) - adjacency)

"""Least-squares conformal parameterisation."""

import numpy as np
import scipy

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    area_vectors,
    compute_vertex_areas,
    factorise,
    lengths,
    normalise_vectors,
)

# Clamps slivers, whose weights would otherwise be unbounded.
_MIN_ASPECT_RATIO = 0.02


def compute_conformal_map(mesh: Mesh, guide: Array, guide_length: float) -> Array:
    """(n, 2) a least-squares conformal map with a free boundary, regularised towards `guide`.

    The guide replaces the usual two fixed vertices, so the surface may have holes,
    handles and several connected components.

    Args:
        guide: (n, 2) an initial UV, such as a projection, with anticlockwise triangle winding.
            It may contain flipped triangles. An unreferenced vertex keeps its initial UV.
        guide_length: The map follows the guide over longer distances, in the mesh's units,
            and the surface's own angles over shorter ones.
    """
    vertices, triangles = mesh.vertices, mesh.triangles
    edge_vectors = vertices[np.roll(triangles, 1, 1)] - vertices[np.roll(triangles, -1, 1)]
    vectors = area_vectors(vertices, triangles)
    tangents = normalise_vectors(edge_vectors[:, 0])
    frame = tangents + 1j * np.cross(normalise_vectors(vectors), tangents)
    max_edge_lengths = lengths(edge_vectors).max(1)
    areas = np.maximum(lengths(vectors), _MIN_ASPECT_RATIO * max_edge_lengths**2 + 1e-30)
    # With each edge as a complex number, a row gives one triangle's Cauchy-Riemann residual.
    terms = np.einsum("mck,mk->mc", edge_vectors, frame) / np.sqrt(4 * areas)[:, None]
    row_offsets = np.arange(0, triangles.size + 1, 3)
    residual = scipy.sparse.csr_array(
        (terms.ravel(), triangles.ravel(), row_offsets), (len(triangles), len(vertices))
    )
    guide_weights = compute_vertex_areas(vertices, triangles) / guide_length**2 + 1e-9
    system = residual.conj().T @ residual + scipy.sparse.diags_array(guide_weights)
    complex_uv = factorise(system).solve(guide_weights * (guide @ np.array([1, 1j])))
    return np.stack([complex_uv.real, complex_uv.imag], 1)

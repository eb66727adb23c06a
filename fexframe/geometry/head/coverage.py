"""Determines which landmarks lie inside the outer boundary of a template."""

import functools
import itertools

import numpy as np
import scipy

from fexframe.data import Array, Template
from fexframe.geometry.anchors import compute_landmark_anchors, find_landmark_vertices
from fexframe.geometry.surface import build_adjacency_matrix, find_boundary_edges, lengths

# A boundary loop with a larger extent is the outer boundary, not the mouth or an eye.
_MAX_APERTURE_EXTENT_MM = 80.0


@functools.lru_cache(maxsize=4)
def find_covered_landmarks(template: Template) -> tuple[list[str], Array]:
    """Return the names of the landmarks inside `template`, and the nearest vertex index of each.

    A template of part of the face stores the other landmarks on its outer boundary.
    """
    vertices, anchors = template.vertices, compute_landmark_anchors(template)
    graph = build_adjacency_matrix(find_boundary_edges(template.triangles), len(vertices))
    loop_labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    extents = [
        lengths(np.ptp(vertices[loop_labels == loop_labels[corner]], axis=0))
        for corner in anchors.corners.flat
    ]
    outer_boundary_mask = np.reshape(extents, (-1, 3)) > _MAX_APERTURE_EXTENT_MM
    covered_mask = (anchors.weights * outer_boundary_mask).sum(1) < 0.99
    if covered_mask.sum() < 3:  # too few to determine a pose
        covered_mask[:] = True
    names = list(itertools.compress(template.face.landmarks, covered_mask))
    return names, find_landmark_vertices(template)[covered_mask]

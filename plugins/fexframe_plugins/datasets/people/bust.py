"""Extends the built-in template over the top of the head and down the neck."""

import functools

import numpy as np
import scipy

from fexframe.data import Face, Mesh, Template
from fexframe.geometry import (
    lengths,
    normalise_vectors,
    project_azimuthal,
    subdivide_template,
    vertex_normals,
)
from fexframe.io import load_template

# Points on the bust's boundary, by their angle in degrees from the top of the face.
_BOUNDARY_POINTS = {
    0: (0, 104, -85),
    15: (28, 100, -86),
    32: (55, 84, -90),
    58: (74, 44, -100),
    90: (72, -15, -105),
    120: (58, -85, -100),
    145: (56, -160, -88),
    165: (32, -176, -54),
    180: (0, -178, -44),
}
_RING_COUNT = 12


@functools.cache
def build_bust() -> Template:
    """Return the subdivided built-in template, extended from its boundary by Bézier curves."""
    import igl

    head = subdivide_template(load_template(), 1)
    boundary = max(map(np.array, igl.boundary_loop_all(head.triangles)), key=len)
    start_points = head.vertices[boundary]
    x, y = project_azimuthal(start_points).T
    angles = np.degrees(np.arctan2(abs(x), y))
    end_points = scipy.interpolate.PchipInterpolator(
        list(_BOUNDARY_POINTS), list(_BOUNDARY_POINTS.values())
    )(angles)
    end_points[:, 0] *= np.sign(x)
    tangents = np.roll(start_points, -2, 0) - np.roll(start_points, 2, 0)
    conormals = np.cross(tangents, vertex_normals(head.vertices, head.triangles)[boundary])
    conormals = normalise_vectors(np.sum([np.roll(conormals, step, 0) for step in range(-4, 5)], 0))
    control_points = start_points + 0.38 * lengths(end_points - start_points)[:, None] * conormals
    t = np.linspace(0, 1, _RING_COUNT + 1)[1:, None, None] ** 1.3
    rings = (1 - t) ** 2 * start_points + 2 * t * (1 - t) * control_points + t**2 * end_points

    ring_indices = len(head.vertices) + np.arange(_RING_COUNT * len(boundary))
    indices = np.vstack([boundary, ring_indices.reshape(_RING_COUNT, -1)])
    next_indices = np.roll(indices, -1, 1)
    quads = np.stack([indices[:-1], indices[1:], next_indices[1:], next_indices[:-1]], -1)
    triangles = np.vstack([head.triangles, quads[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)])
    mesh = Mesh(np.vstack([head.vertices, rings.reshape(-1, 3)]), triangles)
    return Template(Face(mesh, head.face.landmarks), head.regions, head.feature_points)

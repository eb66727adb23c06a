"""Interpolating one-to-four subdivision of meshes and templates."""

import numpy as np

from fexframe.data import Array, Face, Mesh, Template
from fexframe.geometry.surface import find_edges, vertex_normals

# A triangle's four children, as indices of its corners (0-2) and its edge midpoints (3-5).
_CHILD_TRIANGLES = np.array([(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)])


def subdivide_template(template: Template, level_count: int) -> Template:
    """Return `template` with every triangle split into four, `level_count` times.

    Existing vertices keep their positions and indices, so landmarks and feature points stay valid.
    A new vertex belongs to each region that contains both endpoints of its edge.
    """
    for _ in range(level_count):
        mesh = template.face.mesh
        edges = find_edges(mesh.triangles)[0]
        regions = {}
        for name, indices in template.regions.items():
            new_indices = len(mesh.vertices) + np.flatnonzero(np.isin(edges, indices).all(1))
            regions[name] = np.concatenate([indices, new_indices])
        face = Face(split_triangles(mesh), template.face.landmarks)
        template = Template(face, regions, template.feature_points)
    return template


def split_triangles(mesh: Mesh) -> Mesh:
    """Return `mesh` and its colour with one new vertex per edge, in the order of `find_edges`."""
    vertex_count, triangles = len(mesh.vertices), mesh.triangles
    edges = find_edges(triangles)[0]
    triangle_edges = np.sort(np.stack([triangles, np.roll(triangles, -1, 1)], -1))
    edge_indices = np.searchsorted(edges @ (vertex_count, 1), triangle_edges @ (vertex_count, 1))
    uv, materials, colours = mesh.uv, mesh.materials, mesh.colours
    if uv is not None:
        uv = np.hstack([uv, (uv + np.roll(uv, -1, 1)) / 2])[:, _CHILD_TRIANGLES].reshape(-1, 3, 2)
    if materials is not None:
        materials = np.repeat(materials, 4)
    if colours is not None:
        colours = np.vstack([colours, colours[edges].mean(1).astype(np.uint8)])
    vertices = np.vstack([mesh.vertices, _compute_cubic_midpoints(mesh, edges)])
    children = np.hstack([triangles, vertex_count + edge_indices])[:, _CHILD_TRIANGLES]
    return Mesh(vertices, children.reshape(-1, 3), uv, mesh.textures, materials, colours)


def _compute_cubic_midpoints(mesh: Mesh, edges: Array) -> Array:
    """Return the midpoint of the cubic over each edge that is tangent to `mesh` at both ends."""
    points, normals = mesh.vertices[edges], vertex_normals(mesh.vertices, mesh.triangles)[edges]
    normal_offsets = np.einsum("eck,eck->ec", points[:, ::-1] - points, normals)
    return np.asarray(points.mean(1) - np.einsum("ec,eck->ek", normal_offsets, normals) / 8)

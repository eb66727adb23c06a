"""Smooth deformation of a template: a bending energy, and solvers that add data terms to it."""

import functools

import numpy as np
import scipy

from fexframe.data import Array, Template
from fexframe.geometry.jit import compile_kernel
from fexframe.geometry.surface import (
    area_vectors,
    build_adjacency_matrix,
    compute_vertex_areas,
    find_boundary_edges,
    lengths,
)

# Beyond this distance in mm, tension dominates bending, so a displacement's gradient decays.
_TENSION_LENGTH_MM = 14.0
# The width, in mm, of the surface strip whose bending stiffness equals that of a boundary curve.
_BOUNDARY_WIDTH_MM = 3.0
# Keeps the matrix definite on disconnected components and unused vertices.
_DIAGONAL_DAMPING = 1e-10
_DROP_TOLERANCE = 2e-3


@functools.lru_cache(maxsize=4)
def get_template_areas(template: Template) -> Array:
    """(n,) the area of each vertex of `template`, never zero."""
    return np.maximum(compute_vertex_areas(template.vertices, template.triangles), 1e-3)


@functools.lru_cache(maxsize=4)
def build_bending_matrix(template: Template) -> scipy.sparse.csr_array:
    """(n, n) K, such that u'Ku is the bending energy of a displacement u of `template`.

    It includes weak tension, and is intrinsic, so lips and lids separate freely.
    """
    vertices, triangles = template.vertices, template.triangles
    vertex_count = len(vertices)
    next_indices, previous_indices = np.roll(triangles, -1, 1), np.roll(triangles, 1, 1)
    edge_vectors = (
        vertices[next_indices] - vertices[triangles],
        vertices[previous_indices] - vertices[triangles],
    )
    triangle_areas = np.maximum(lengths(area_vectors(vertices, triangles)), 1e-9)
    cotangents = (edge_vectors[0] * edge_vectors[1]).sum(2) / (4 * triangle_areas[:, None])
    edge_weights = build_adjacency_matrix(
        np.column_stack([next_indices.ravel(), previous_indices.ravel()]),
        vertex_count,
        cotangents.ravel(),
    )
    # Sliver triangles give negative or unbounded weights.
    edge_weights.data = edge_weights.data.clip(0.01, 10)
    laplacian = scipy.sparse.diags_array(edge_weights.sum(1)) - edge_weights
    boundary_edges, weights = find_boundary_edges(triangles), 1 / get_template_areas(template)
    weights[boundary_edges] = 0  # natural boundary conditions
    energy = (
        laplacian @ scipy.sparse.diags_array(weights) @ laplacian
        + laplacian / _TENSION_LENGTH_MM**2
    )
    energy += _BOUNDARY_WIDTH_MM * _build_boundary_bending_matrix(vertices, boundary_edges)
    return scipy.sparse.csr_array(energy + _DIAGONAL_DAMPING * scipy.sparse.eye_array(vertex_count))


def _build_boundary_bending_matrix(
    vertices: Array, boundary_edges: Array
) -> scipy.sparse.csr_array:
    """The bending energy of the boundary curves, which keeps them smooth under point forces."""
    edge_lengths = np.maximum(
        lengths(vertices[boundary_edges[:, 0]] - vertices[boundary_edges[:, 1]]), 0.1
    )
    edge_weights = build_adjacency_matrix(boundary_edges, len(vertices), 1 / edge_lengths)
    curvature = scipy.sparse.diags_array(edge_weights.sum(1)) - edge_weights
    vertex_lengths = np.bincount(
        boundary_edges.ravel(), np.repeat(edge_lengths / 2, 2), len(vertices)
    )
    return curvature @ scipy.sparse.diags_array(1 / np.maximum(vertex_lengths, 0.1)) @ curvature


def interpolate_missing_vertices(
    template: Template, rest: Array, vertices: Array, supported: Array
) -> Array:
    """`vertices` of `template`, interpolated where `supported` is False.

    The displacement from `rest` has minimal bending energy.
    """
    free_mask = ~supported
    if not free_mask.any():
        return vertices
    rows = build_bending_matrix(template)[free_mask]
    result = vertices.copy()
    forces = rows[:, supported] @ (vertices - rest)[supported]
    result[free_mask] = rest[free_mask] - factorise(rows[:, free_mask]).solve(forces)
    return result


class DeformationSolver:
    """Finds the displacement u that minimises s^4 u'Ku + sum of (u - t)' A (u - t).

    K is the bending matrix of `template`, and s is `smoothing_length_mm`. Each vertex has a target
    t and a 3x3 weight A, which may change between calls. One factorisation, for the (n,) scalar
    `preconditioner_weights`, preconditions them all. With weights equal to the vertex areas, a
    point force deforms the surface over about s mm.
    """

    def __init__(
        self, template: Template, smoothing_length_mm: float, preconditioner_weights: Array
    ) -> None:
        stiffness = smoothing_length_mm**4 * build_bending_matrix(template)
        factors = factorise(stiffness + scipy.sparse.diags_array(preconditioner_weights))
        lower = scipy.sparse.csc_array(scipy.sparse.tril(factors.L, -1))
        # If the smoothing is local, most of the factor is negligible to a preconditioner.
        if 2 * smoothing_length_mm**2 < get_template_areas(template).mean():
            lower.data[np.abs(lower.data) < _DROP_TOLERANCE] = 0
            lower.eliminate_zeros()
        self._stiffness = _unpack_sparse_matrix(stiffness, np.float64)
        self._lower = _unpack_sparse_matrix(lower, np.float32)
        self._pivots = factors.U.diagonal()
        self._order = factors.perm_c.astype(np.int64)

    def solve(self, start: Array, forces: Array, weights: Array, iteration_count: int) -> Array:
        """(n, 3) displacements after `iteration_count` conjugate-gradient steps from `start`.

        `weights` are the (n, 3, 3) matrices A, and `forces` the (n, 3) products A t.
        """
        displacement = start.copy()
        residual = forces - self._apply_system_matrix(displacement, weights)
        direction, previous_norm = np.zeros_like(start), np.inf
        for _ in range(iteration_count):
            preconditioned = _solve_ldl_system(*self._lower, self._pivots, self._order, residual)
            norm = np.vdot(residual, preconditioned)
            if norm < 1e-12:
                break
            direction = preconditioned + norm / previous_norm * direction
            product = self._apply_system_matrix(direction, weights)
            step = norm / np.vdot(direction, product)
            displacement += step * direction
            residual -= step * product
            previous_norm = norm
        return displacement

    def _apply_system_matrix(self, displacement: Array, weights: Array) -> Array:
        return _multiply_system_matrix(*self._stiffness, weights, displacement)


def factorise(matrix: scipy.sparse.sparray) -> scipy.sparse.linalg.SuperLU:
    """LU factors of `matrix`, without pivoting: if it is symmetric, U is a scaled L'."""
    options = {"SymmetricMode": True}
    return scipy.sparse.linalg.splu(
        scipy.sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options
    )


def _unpack_sparse_matrix(matrix: scipy.sparse.sparray, dtype: type) -> tuple[Array, Array, Array]:
    # With unsigned indices, numba omits its negative-index checks.
    offsets, indices = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    return offsets, indices, matrix.data.astype(dtype)


@compile_kernel
def _multiply_system_matrix(
    offsets: Array, columns: Array, values: Array, weights: Array, u: Array
) -> Array:
    product = np.empty_like(u)
    for row in range(len(u)):
        x = y = z = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            x += values[entry] * u[columns[entry], 0]
            y += values[entry] * u[columns[entry], 1]
            z += values[entry] * u[columns[entry], 2]
        product[row, 0], product[row, 1], product[row, 2] = x, y, z
        for i in range(3):
            for j in range(3):
                product[row, i] += weights[row, i, j] * u[row, j]
    return product


@compile_kernel
def _solve_ldl_system(
    offsets: Array, rows: Array, values: Array, pivots: Array, order: Array, right_side: Array
) -> Array:
    """Solve LDL' for three columns in one pass, several times faster than SuperLU does."""
    vertex_count = len(right_side)
    permuted = np.empty((vertex_count, 3))
    for index in range(vertex_count):
        for axis in range(3):
            permuted[order[index], axis] = right_side[index, axis]
    for column in range(vertex_count):
        x, y, z = permuted[column, 0], permuted[column, 1], permuted[column, 2]
        for entry in range(offsets[column], offsets[column + 1]):
            row, value = rows[entry], values[entry]
            permuted[row, 0] -= value * x
            permuted[row, 1] -= value * y
            permuted[row, 2] -= value * z
    for column in range(vertex_count - 1, -1, -1):
        pivot = pivots[column]
        x, y, z = (
            permuted[column, 0] / pivot,
            permuted[column, 1] / pivot,
            permuted[column, 2] / pivot,
        )
        for entry in range(offsets[column], offsets[column + 1]):
            row, value = rows[entry], values[entry]
            x -= value * permuted[row, 0]
            y -= value * permuted[row, 1]
            z -= value * permuted[row, 2]
        permuted[column, 0], permuted[column, 1], permuted[column, 2] = x, y, z
    solution = np.empty((vertex_count, 3))
    for index in range(vertex_count):
        for axis in range(3):
            solution[index, axis] = permuted[order[index], axis]
    return solution

"""Maps flow and its weights from the reference image to the surface."""

import numpy as np

from fexframe.data import Array
from fexframe.geometry import compile_kernel


@compile_kernel
def compute_uv_jacobians(vertices: Array, uv: Array, triangles: Array) -> Array:
    """(n, 3, 2) the derivative of position by `uv`, averaged around each vertex."""
    jacobians, total_areas = np.zeros((len(vertices), 3, 2)), np.full(len(vertices), 1e-12)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        bx, by = uv[b, 0] - uv[a, 0], uv[b, 1] - uv[a, 1]
        cx, cy = uv[c, 0] - uv[a, 0], uv[c, 1] - uv[a, 1]
        area = cx * by - bx * cy  # rows increase downwards
        for corner in range(3 if area > 0 else 0):
            vertex = triangles[index, corner]
            total_areas[vertex] += area
            for axis in range(3):
                edge_b = vertices[b, axis] - vertices[a, axis]
                edge_c = vertices[c, axis] - vertices[a, axis]
                jacobians[vertex, axis, 0] += edge_c * by - edge_b * cy
                jacobians[vertex, axis, 1] += edge_b * cx - edge_c * bx
    jacobians /= total_areas.reshape(-1, 1, 1)
    return jacobians


@compile_kernel
def lift_flow_to_surface(jacobians: Array, flow: Array, weights: Array) -> tuple[Array, Array]:
    """Each flow vector times its Jacobian J, and each weight W as P'WP, P the pseudo-inverse."""
    displacements, lifted_weights = np.zeros((len(flow), 3)), np.zeros((len(flow), 3, 3))
    inverse = np.zeros((2, 3))
    for vertex in range(len(flow)):
        xx, xy, yy = 0.05, 0.0, 0.05  # damping bounds the weight of a collapsed patch
        for axis in range(3):
            x, y = jacobians[vertex, axis, 0], jacobians[vertex, axis, 1]
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        for axis in range(3):
            x, y = jacobians[vertex, axis, 0], jacobians[vertex, axis, 1]
            displacements[vertex, axis] = x * flow[vertex, 0] + y * flow[vertex, 1]
            inverse[0, axis] = (yy * x - xy * y) / (xx * yy - xy * xy)
            inverse[1, axis] = (xx * y - xy * x) / (xx * yy - xy * xy)
        for i in range(3):
            x = weights[vertex, 0, 0] * inverse[0, i] + weights[vertex, 0, 1] * inverse[1, i]
            y = weights[vertex, 1, 0] * inverse[0, i] + weights[vertex, 1, 1] * inverse[1, i]
            for j in range(3):
                lifted_weights[vertex, i, j] = x * inverse[0, j] + y * inverse[1, j]
    return displacements, lifted_weights

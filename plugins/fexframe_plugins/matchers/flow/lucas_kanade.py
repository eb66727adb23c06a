"""Lucas-Kanade normal equations on a mesh, under gradient constancy with whitened residuals.

A crease, a shadow edge or a seam between cameras changes the image gradient in one direction only.
Weighting each residual by the inverse of the local residual covariance discards that direction,
and keeps the skin detail along the crease. Highlights raise the covariance in all directions.
"""

import numpy as np

from fexframe.data import Array
from fexframe.geometry import compile_kernel, sum_at_corners

# The residual covariance is at least the camera's noise plus a fraction of the signal's.
_NOISE_VARIANCE = 4e-6
_MODEL_ERROR_FRACTION = 0.2
# The squared Mahalanobis length at which a sample's weight is halved.
_OUTLIER_VARIANCE = 20.0


@compile_kernel
def compute_gradient_residuals(
    gradients: Array, pixels: Array, uv: Array, triangles: Array, offsets: Array, samples: Array
) -> tuple[Array, Array]:
    """The target's gradient minus the reference's at each sample, and moments per triangle.

    Args:
        gradients: (height, width, 2) the target's image gradient; NaN where it is undefined.
        pixels: (n, 2) the vertices in the target's image.
        uv: (n, 2) the vertices in the reference image.
        offsets: (m + 1,) the range of `samples` in each triangle.
        samples: (s, 7) two barycentric weights, then the reference's gx, gy, gxx, gxy and gyy.

    Returns:
        (s, 2) residuals, NaN where undefined; and (m, 7) the sample count, then the xx, xy and yy
        sums of the residuals and of the reference's gradients.
    """
    residuals = np.full((len(samples), 2), np.nan, np.float32)
    moments = np.zeros((len(triangles), 7))
    max_x, max_y = gradients.shape[1] - 1, gradients.shape[0] - 1
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        bu, bv, cu, cv = (
            uv[b, 0] - uv[a, 0],
            uv[b, 1] - uv[a, 1],
            uv[c, 0] - uv[a, 0],
            uv[c, 1] - uv[a, 1],
        )
        ax, ay = pixels[a, 0], pixels[a, 1]
        bx, by, cx, cy = pixels[b, 0] - ax, pixels[b, 1] - ay, pixels[c, 0] - ax, pixels[c, 1] - ay
        area = bu * cv - cu * bv
        if not (bx * cy - cx * by) * area > 0:
            continue
        xu, yu = (bx * cv - cx * bv) / area, (by * cv - cy * bv) / area
        xv, yv = (cx * bu - bx * cu) / area, (cy * bu - by * cu) / area
        count = rxx = rxy = ryy = gxx = gxy = gyy = 0.0
        for sample in range(offsets[index], offsets[index + 1]):
            x = ax + samples[sample, 0] * bx + samples[sample, 1] * cx
            y = ay + samples[sample, 0] * by + samples[sample, 1] * cy
            if not (0 <= x < max_x and 0 <= y < max_y):
                continue
            left, top = np.uint32(x), np.uint32(y)
            right, bottom = left + np.uint32(1), top + np.uint32(1)
            x, y = x - left, y - top
            w00, w01, w10, w11 = (1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y
            dx = w00 * gradients[top, left, 0] + w01 * gradients[top, right, 0]
            dx += w10 * gradients[bottom, left, 0] + w11 * gradients[bottom, right, 0]
            dy = w00 * gradients[top, left, 1] + w01 * gradients[top, right, 1]
            dy += w10 * gradients[bottom, left, 1] + w11 * gradients[bottom, right, 1]
            gx, gy = samples[sample, 2], samples[sample, 3]
            rx, ry = dx * xu + dy * yu - gx, dx * xv + dy * yv - gy
            if np.isnan(rx):
                continue
            residuals[sample, 0], residuals[sample, 1] = rx, ry
            count += 1
            rxx, rxy, ryy = rxx + rx * rx, rxy + rx * ry, ryy + ry * ry
            gxx, gxy, gyy = gxx + gx * gx, gxy + gx * gy, gyy + gy * gy
        moments[index, 0] = count
        moments[index, 1], moments[index, 2], moments[index, 3] = rxx, rxy, ryy
        moments[index, 4], moments[index, 5], moments[index, 6] = gxx, gxy, gyy
    return residuals, moments


def compute_precisions(moments: Array, triangles: Array, vertex_count: int) -> tuple[Array, Array]:
    """The inverse residual covariance around each triangle, and the correlation at each vertex.

    Returns:
        (m, 3) its xx, xy and yy elements; and (vertex_count,) the correlation of the two images'
        whitened gradients, from 0 to 1.
    """
    vertex_moments = sum_at_corners(moments, triangles, vertex_count)
    moments = vertex_moments[triangles].sum(1).T
    noise, signal = np.split(moments[1:] / (moments[0] + 1e-9), 2)
    xx, xy, yy = noise + _MODEL_ERROR_FRACTION * signal
    xx, yy = xx + _NOISE_VARIANCE, yy + _NOISE_VARIANCE
    precisions = np.array([yy, -xy, xx]) / (xx * yy - xy**2)
    noise_energy, signal_energy = ((1, 2, 1) @ (precisions * part) for part in (noise, signal))
    correlations = (1 - noise_energy / (2 * signal_energy + 1e-9)).clip(0, 1)
    sums = sum_at_corners(
        np.column_stack([correlations, np.ones(len(triangles))]), triangles, vertex_count
    )
    return np.ascontiguousarray(precisions.T), sums[:, 0] / (sums[:, 1] + 1e-9)


@compile_kernel
def accumulate_normal_equations(
    residuals: Array,
    precisions: Array,
    triangles: Array,
    offsets: Array,
    samples: Array,
    vertex_count: int,
) -> Array:
    """(vertex_count, 5) the xx, xy and yy sums of H'PH, and the x and y sums of -H'Pr.

    H is the reference's Hessian, r the residual, and P the triangle's row of `precisions`.
    Each sample also has a Cauchy weight.
    """
    sums, local_sums = np.zeros((vertex_count, 5)), np.zeros((3, 5))
    for index in range(len(triangles)):
        pxx, pxy, pyy = precisions[index, 0], precisions[index, 1], precisions[index, 2]
        local_sums[:] = 0
        for sample in range(offsets[index], offsets[index + 1]):
            rx, ry = residuals[sample, 0], residuals[sample, 1]
            if np.isnan(rx):
                continue
            hxx, hxy, hyy = samples[sample, 4], samples[sample, 5], samples[sample, 6]
            px, py = pxx * rx + pxy * ry, pxy * rx + pyy * ry
            weight = _OUTLIER_VARIANCE / (_OUTLIER_VARIANCE + px * rx + py * ry)
            ax, ay = pxx * hxx + pxy * hxy, pxy * hxx + pyy * hxy
            xx, xy = ax * hxx + ay * hxy, ax * hxy + ay * hyy
            yy = (pxx * hxy + pxy * hyy) * hxy + (pxy * hxy + pyy * hyy) * hyy
            x, y = -(hxx * px + hxy * py), -(hxy * px + hyy * py)
            second, third = weight * samples[sample, 0], weight * samples[sample, 1]
            corner_weights = (weight - second - third, second, third)
            for corner in range(3):
                local_sums[corner, 0] += corner_weights[corner] * xx
                local_sums[corner, 1] += corner_weights[corner] * xy
                local_sums[corner, 2] += corner_weights[corner] * yy
                local_sums[corner, 3] += corner_weights[corner] * x
                local_sums[corner, 4] += corner_weights[corner] * y
        for corner in range(3):
            for column in range(5):
                sums[triangles[index, corner], column] += local_sums[corner, column]
    return sums


@compile_kernel
def accumulate_at_vertices(
    image: Array, triangles: Array, triangle_index: Array, weights: Array, vertex_count: int
) -> Array:
    """(vertex_count, k) an image's channels, summed with barycentric weights."""
    sums = np.zeros((vertex_count, image.shape[2]))
    for row in range(triangle_index.shape[0]):
        for column in range(triangle_index.shape[1]):
            index = triangle_index[row, column]
            if index >= 0:
                for corner in range(3):
                    vertex, weight = triangles[index, corner], weights[row, column, corner]
                    for channel in range(image.shape[2]):
                        sums[vertex, channel] += weight * image[row, column, channel]
    return sums

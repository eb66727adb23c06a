"""Renderers of skin colour. A scan without colour renders as uniform grey."""

import attrs
import numpy as np

from fexframe.data import Array, Image, Mesh, View
from fexframe.geometry import compute_smooth_normals, interpolate, render_colour

_MAX_SAMPLE_COUNT = 5000
_ITERATION_COUNT = 6
_MIN_SHADING = 0.5


@attrs.frozen
class Texture:
    """Three channels: the scan's unlit red, green and blue, from 0 to 1."""

    def render(self, mesh: Mesh, view: View) -> Image:
        return render_colour(mesh, view)


@attrs.frozen
class Albedo:
    """Three channels: red, green and blue from 0 to 1, divided by the estimated shading.

    The shading is an ambient term plus one directional light, fitted to the normals. Cast shadows
    and specular highlights remain.
    """

    def render(self, mesh: Mesh, view: View) -> Image:
        image, foreground_indices = render_colour(mesh, view), np.flatnonzero(view.mask)
        if not mesh.has_colour or not foreground_indices.size:
            return image
        normals = interpolate(compute_smooth_normals(mesh), mesh.triangles, view)
        sample_indices = foreground_indices[:: 1 + foreground_indices.size // _MAX_SAMPLE_COUNT]
        brightness = image.reshape(-1, 3)[sample_indices].mean(1)
        lighting = _fit_lighting(normals.reshape(-1, 3)[sample_indices], brightness)
        image /= np.maximum(normals @ lighting[:3] + lighting[3], _MIN_SHADING)[..., None]
        return np.minimum(image, 1, out=image)


def _fit_lighting(normals: Array, brightness: Array) -> Array:
    """Return the (4,) light vector and ambient term, scaled so that the median shading is 1."""
    design_matrix = np.c_[normals, np.ones(len(normals))]
    lighting = np.array([0, 0, 0, np.median(brightness)])
    for _ in range(_ITERATION_COUNT):
        # Robust weights exclude brows, hair and lips, which have low albedo and are not shadows.
        residuals = brightness - design_matrix @ lighting
        weights = 1 / (1 + (residuals / (2 * np.median(np.abs(residuals)) + 1e-4)) ** 2)
        weighted_matrix = design_matrix * weights[:, None]
        lighting += np.linalg.lstsq(weighted_matrix, residuals * weights, rcond=1e-3)[0]
    return np.asarray(lighting / max(np.median(design_matrix @ lighting), 1e-6), np.float32)

"""Samples identity shapes. Each deformation is a smooth spatial warp, so the lips stay closed."""

import numpy as np

from fexframe.data import Array, Template

# Each row has the left or central feature points whose centroid is the kernel's centre, the
# kernel's radii (mm), and the standard deviations of a translation (mm) and of a strain.
_LOCAL_WARPS = (
    (("3.7", "3.11"), (24, 20, 40), (1.3, 0.8, 1.4), (0.05, 0.11, 0)),
    (("4.1", "4.3"), (30, 14, 40), (0, 1.5, 1.5), (0, 0, 0)),
    (("9.3",), (20, 18, 22), (0, 1.8, 2.2), (0.12, 0, 0)),
    (("9.12",), (11, 20, 25), (0, 0, 1.6), (0.1, 0, 0)),
    (("9.1",), (12, 13, 25), (1.2, 0.7, 0), (0, 0, 0)),
    (("2.2", "2.3"), (42, 20, 40), (0, 1.6, 1.8), (0.08, 0, 0)),
    (("2.2", "2.3"), (34, 13, 40), (0, 0, 0), (0, 0.18, 0)),
    (("2.1", "2.10"), (36, 26, 45), (0, 2.8, 3.0), (0.1, 0, 0)),
    (("2.13",), (35, 38, 55), (3.2, 1.5, 0), (0, 0, 0)),
    (("5.3",), (26, 22, 35), (1.4, 0, 1.6), (0, 0, 0)),
    (("5.1",), (24, 28, 35), (1.8, 0, 1.8), (0, 0, 0)),
    (("11.1",), (70, 40, 70), (0, 2.0, 3.0), (0.03, 0, 0)),
)
_SWELLING_RADIUS_MM = 24.0
_SWELLING_DIRECTION = np.array([0.8, 0.0, 0.6])


def sample_identity_shape(template: Template, rng: np.random.Generator) -> Array:
    """Return the (n, 3) vertices of `template` after random warps drawn from `rng`."""

    def sample_clipped_normal(deviations: tuple[float, ...]) -> Array:
        return np.clip(rng.normal(size=len(deviations)), -2, 2) * deviations

    mean_vertices = template.vertices
    vertices = mean_vertices.copy()
    for points, radii, translation_deviations, strain_deviations in _LOCAL_WARPS:
        centre = mean_vertices[[template.feature_points[point] for point in points]].mean(0)
        translation = sample_clipped_normal(translation_deviations)
        strain = sample_clipped_normal(strain_deviations)
        for reflection in [np.ones(3), np.array([-1, 1, 1])][: 1 + (centre[0] > 5)]:
            offsets = mean_vertices - centre * reflection
            weights = np.exp(-((offsets / radii) ** 2).sum(1, keepdims=True))
            vertices += weights * (translation * reflection + strain * offsets)
    sinusoids = np.sin(mean_vertices @ rng.normal(0, 1 / 45, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    asymmetry = sinusoids @ rng.normal(0, 0.35, (6, 3))
    scale = 1 + sample_clipped_normal((0.03,)) + sample_clipped_normal((0.025, 0.025, 0.03))
    return np.asarray((vertices + asymmetry) * scale)


def add_cheek_swelling(vertices: Array, template: Template, height_mm: float) -> Array:
    """Return `vertices`, whose first rows are those of `template`, with a swollen left cheek."""
    offsets = (vertices - vertices[template.feature_points["5.1"]]) / _SWELLING_RADIUS_MM
    weights = np.exp(-(offsets**2).sum(1, keepdims=True))
    return np.asarray(vertices + height_mm * weights * _SWELLING_DIRECTION)

"""Generalised Procrustes analysis on a region of the template."""

import attrs
import numpy as np

from fexframe.components import declare_fitted_field
from fexframe.data import Array, Template
from fexframe.errors import ConfigError, format_suggestion
from fexframe.geometry import solve_kabsch

_MAX_ITERATIONS = 20
_CONVERGENCE_TOLERANCE_MM = 1e-4


@attrs.define(eq=False)
class Procrustes:
    """Aligns each subject's neutral scan to the mean shape, and the other scans rigidly to it.

    The mean has the template's pose and the subjects' mean size, so it stays in millimetres.

    Attributes:
        region: The template region to superimpose, or "all". Paper A uses the `cranium`, which is
            nearly rigid under expression.
        scale: Normalise size, with one factor for all the scans of a subject.
    """

    region: str = "cranium"
    scale: bool = True
    vertex_indices: Array = declare_fitted_field("chosen")
    mean_shape: Array = declare_fitted_field("mean")

    def fit(self, shapes: Array, template: Template) -> None:
        regions = {**template.regions, "all": np.arange(len(template.vertices))}
        if self.region not in regions:
            hint = format_suggestion(self.region, regions)
            raise ConfigError(f"the template has no region '{self.region}'; {hint}")
        self.vertex_indices = regions[self.region]
        if (vertex_count := len(self.vertex_indices)) < 3:
            raise ConfigError(
                f"region '{self.region}' must have at least 3 vertices, got {vertex_count}"
            )
        points = shapes[:, self.vertex_indices].astype(np.float64)
        reference = self.mean_shape = template.vertices[self.vertex_indices]
        mean_size = _compute_centroid_size(points).mean()
        if self.scale:
            points *= (mean_size / _compute_centroid_size(points))[:, None, None]
        for _ in range(_MAX_ITERATIONS):
            mean = _align_shapes(points, self.mean_shape).mean(0, keepdims=True)
            mean *= mean_size / _compute_centroid_size(mean)
            previous_mean, self.mean_shape = self.mean_shape, _align_shapes(mean, reference)[0]
            if np.abs(self.mean_shape - previous_mean).max() < _CONVERGENCE_TOLERANCE_MM:
                break

    def transform(self, shapes: Array) -> Array:
        points = shapes[:, self.vertex_indices].astype(np.float64)
        factor = 1.0
        if self.scale:
            factor = float(
                _compute_centroid_size(self.mean_shape) / _compute_centroid_size(points[0])
            )
        points *= factor
        aligned_neutral = _align_shapes(points[:1], self.mean_shape)[0]
        rotations, translations = fit_rigid_transforms(points, aligned_neutral)
        return transform_shapes(shapes, factor * rotations, translations)


def fit_rigid_transforms(
    shapes: Array, target: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the least-squares rotations and translations of (s, n, 3) `shapes` to `target`.

    `target` is (n, 3) and `weights` (s, n). The result has the form that `transform_shapes` takes.
    """
    weights = np.ones(shapes.shape[:2]) if weights is None else weights
    weights = (weights / weights.sum(1, keepdims=True))[:, None]
    centres = weights @ shapes
    rotations, _ = solve_kabsch(((shapes - centres).mT * weights) @ target)
    return rotations, weights @ target - centres @ rotations


def transform_shapes(shapes: Array, matrices: Array, translations: Array) -> Array:
    """Return (s, n, 3) `shapes` @ (s, 3, 3) `matrices` + (s, 1, 3) `translations`."""
    dtype = np.result_type(shapes.dtype, np.float32)
    transformed_shapes: Array = shapes @ matrices.astype(dtype)
    # Adding a tiled array is several times faster than broadcasting over an axis of length 3.
    transformed_shapes += np.tile(translations.astype(dtype), (1, shapes.shape[1], 1))
    return transformed_shapes


def _align_shapes(shapes: Array, target: Array) -> Array:
    return transform_shapes(shapes, *fit_rigid_transforms(shapes, target))


def _compute_centroid_size(shapes: Array) -> Array:
    return np.asarray(np.linalg.norm(shapes - shapes.mean(-2, keepdims=True), axis=(-2, -1)))

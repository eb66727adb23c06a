"""Robust Procrustes superimposition by iteratively reweighted least squares."""

import attrs
import numpy as np
from attrs.validators import ge, gt, lt

from fexframe.components import declare_fitted_field
from fexframe.data import Array, Template
from fexframe.geometry import compute_vertex_areas, lengths
from fexframe_plugins.aligners.procrustes import Procrustes, fit_rigid_transforms, transform_shapes

_SAMPLE_COUNT = 500
_MIN_RESIDUAL_SCALE_MM = 0.05


@attrs.define(eq=False)
class Robust:
    """Aligns each scan to its neutral with Geman-McClure weights, which suppress deforming skin.

    Use it where the cranium region deforms or is occluded. Neutrals are aligned on all vertices.

    Attributes:
        still: The fraction of the face that is assumed to be rigid.
        rounds: The number of reweighting iterations.
        scale: Normalise size, with one factor for all the scans of a subject.
    """

    still: float = attrs.field(default=0.25, validator=[gt(0), lt(1)])
    rounds: int = attrs.field(default=10, validator=ge(1))
    scale: bool = True
    initial_aligner: Procrustes = declare_fitted_field("whole")
    vertex_indices: Array = declare_fitted_field("chosen")

    def fit(self, shapes: Array, template: Template) -> None:
        self.initial_aligner = Procrustes("all", self.scale)
        self.initial_aligner.fit(shapes, template)
        # Sampling by area prevents the dense edge loops at the eyes and lips from dominating.
        cumulative_areas = np.cumsum(compute_vertex_areas(template.vertices, template.triangles))
        sample_areas = np.linspace(0, cumulative_areas[-1], _SAMPLE_COUNT, endpoint=False)
        self.vertex_indices = np.searchsorted(cumulative_areas, sample_areas)

    def transform(self, shapes: Array) -> Array:
        shapes = self.initial_aligner.transform(shapes)
        initial_points = points = shapes[:, self.vertex_indices].astype(np.float64)
        neutral_points = initial_points[0]
        for _ in range(self.rounds):
            residuals = lengths(points - neutral_points)
            quantiles = np.quantile(residuals, self.still, axis=1, keepdims=True)
            weights = (
                1 / (1 + (residuals / np.maximum(quantiles, _MIN_RESIDUAL_SCALE_MM)) ** 2) ** 2
            )
            transforms = fit_rigid_transforms(initial_points, neutral_points, weights)
            points = transform_shapes(initial_points, *transforms)
        return transform_shapes(shapes, *transforms)

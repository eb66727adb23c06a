"""Detects whether a matched scan is at rest, for any template and any pipeline."""

from typing import Self

import attrs
import numpy as np

from fexframe.classification.pipeline import Recogniser
from fexframe.classification.rest.model import RestModel
from fexframe.data import NEUTRAL, Array, Basis, Template
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.head.transfer import warp_head_onto_face
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.templates import load_template
from fexframe.shape_models.observations import Observation

MAX_REST_MOVEMENT_MM = 1.2
"""The largest movement from the subject's neutral scan that counts as rest, at adult size."""

MAX_REST_Z_SCORE = 4.5
"""The largest `RestModel.compute_z_score` that counts as rest.

Real faces lie further from the model than its training scans do, so it is well above 3.
"""

_MOVING_FRACTION = 0.03
_REGION_WEIGHTS = {"lips": 0.3, "lids": 0.7}  # these are matched least precisely
_MAX_TEMPLATE_DISTANCE_MM = 5.0
_MIN_POINT_COUNT = 10


@attrs.frozen(eq=False)
class RestDetector:
    """Applies a `RestModel` to shapes in one template's topology.

    Attributes:
        corners: (p, 3) the template's vertices around each sample point.
        weights: (p, 3) their barycentric weights.
        covered_mask: (p,) False where the template lacks that part of the face.
    """

    model: RestModel
    corners: Array
    weights: Array
    covered_mask: Array

    @classmethod
    def from_template(cls, template: Template, model: RestModel | None = None) -> Self:
        model, head = model or RestModel.load(), load_template()
        is_built_in = np.array_equal(template.triangles, head.triangles)
        vertices = (
            template.vertices if is_built_in else warp_head_onto_face(head, template.face).vertices
        )
        points = vertices[model.vertex_indices]
        anchors = nearest_anchors(points, template.face.mesh)
        distances = lengths(anchors.on(template.vertices) - points)
        return cls(model, anchors.corners, anchors.weights, distances < _MAX_TEMPLATE_DISTANCE_MM)

    def include_classes(self, recogniser: Recogniser) -> Self:
        """Return a detector that also tests for the mean displacement of each trained class.

        This requires a descriptor whose features are coefficients of its `expression_basis`, as
        `joint-fit`'s are. With any other, only the model's own expressions are tested for.
        """
        basis = getattr(recogniser.method.descriptor, "expression_basis", None)
        if not isinstance(basis, Basis) or len(basis) != recogniser.features.shape[1]:
            return self
        labels = np.array(recogniser.labels)
        class_displacements = [
            self._sample_points(basis.instance(recogniser.features[labels == label].mean(0)))
            for label in sorted(set(recogniser.labels) - {NEUTRAL})
        ]
        displacements = np.array([*self.model.displacements, *class_displacements])
        return attrs.evolve(self, model=attrs.evolve(self.model, displacements=displacements))

    def is_at_rest(self, observation: Observation) -> bool:
        """Compare `observation` with its subject's neutral if it has one, else with the model."""
        if self._get_valid_mask(observation).sum() < _MIN_POINT_COUNT:
            return False
        if observation.neutral:
            return self.compute_movement_mm(observation) <= MAX_REST_MOVEMENT_MM
        return self.compute_z_score(observation) <= MAX_REST_Z_SCORE

    def compute_z_score(self, observation: Observation) -> float:
        points = self._sample_points(observation.shape)
        return self.model.compute_z_score(points, self._get_valid_mask(observation))

    def compute_movement_mm(self, observation: Observation) -> float:
        """Return the mean distance from the neutral of the points that moved most."""
        assert observation.neutral
        valid_mask = self._get_valid_mask(observation)
        points = self._sample_points(observation.shape)[valid_mask]
        neutral_points = self._sample_points(observation.neutral.shape)[valid_mask]
        distances = lengths(fit_similarity(points, neutral_points)(points) - neutral_points)
        for region, weight in _REGION_WEIGHTS.items():
            region_mask = np.isin(self.model.vertex_indices, load_template().regions[region])
            distances[region_mask[valid_mask]] *= weight
        scale = fit_similarity(neutral_points, self.model.mean[valid_mask], scale=None).scale
        moving_count = int(np.ceil(_MOVING_FRACTION * len(distances)))
        return float(scale * np.sort(distances)[-moving_count:].mean())

    def _sample_points(self, vertices: Array) -> Array:
        corner_points = vertices.reshape(-1, 3)[self.corners]
        return np.asarray(np.einsum("pc,pck->pk", self.weights, corner_points))

    def _get_valid_mask(self, observation: Observation) -> Array:
        supported = observation.supported
        if observation.neutral:
            supported = supported & observation.neutral.supported
        return np.asarray(
            self.covered_mask & ((self.weights * supported[self.corners]).sum(1) > 0.9)
        )

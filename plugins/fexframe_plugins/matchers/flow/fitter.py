"""Runs the steps of a schedule, to move a source's vertices onto a target scan."""

import functools

import numpy as np

from fexframe.data import Array, Face, Registered
from fexframe.geometry import get_template_areas, lengths
from fexframe.imaging import AzimuthalGrid, RadialDepthMap, find_occluded_vertices
from fexframe_plugins.matchers.flow import schedules
from fexframe_plugins.matchers.flow.constraints import get_constraints
from fexframe_plugins.matchers.flow.contact_term import ContactLines
from fexframe_plugins.matchers.flow.jacobians import compute_uv_jacobians, lift_flow_to_surface
from fexframe_plugins.matchers.flow.landmarks import build_landmark_targets
from fexframe_plugins.matchers.flow.prior import TemplatePrior
from fexframe_plugins.matchers.flow.reference import (
    Feature,
    find_tracked_vertices,
    get_flow_reference,
)
from fexframe_plugins.matchers.flow.registration import DataTerm, NonRigidRegistration
from fexframe_plugins.matchers.flow.schedules import Schedule, Step
from fexframe_plugins.matchers.flow.shape_model import ShapeModel
from fexframe_plugins.matchers.flow.static_skin import build_static_term

_START_LANDMARK_WEIGHT = 300.0
_LANDMARK_OUTLIER_MM = 5.0
_FLOW_SURFACE_WEIGHT = 0.4
_SUPPORT_DISTANCE_MM = 1.0
_MIN_BASE_EXPRESSION = 0.15
_MOUTH_RADIUS_MM, _MAX_MOUTH_ERROR_MM = 35.0, 4.0
# The distance from the model for which the smoothing lengths are set, and the limits of the gain.
_NOMINAL_RESIDUAL_MM = 0.3
_FLOW_GAIN_RANGE = (0.4, 3.0)


class Fitter:
    """The match of one source to one target, started from the landmarks.

    Attributes:
        flow_confidence: The area-weighted mean confidence of the last dense flow, from 0 to 1.
    """

    def __init__(
        self, source: Registered, target: Face, prior: TemplatePrior, grid: AzimuthalGrid
    ) -> None:
        self._source, self._target, self._template = source, target, source.template
        self._landmarks = build_landmark_targets(source, target, prior)
        self._visible_mask = get_constraints(source.template).visible_mask
        if source.is_template:
            expression, weights = np.zeros(prior.blendshapes.shape[2]), schedules.TEMPLATE_START
        else:
            expression, weights = _estimate_expression(source, prior), schedules.NEUTRAL_START
            self._visible_mask = self._visible_mask & find_tracked_vertices(source, grid)
        self._model = ShapeModel(prior, source.vertices, expression, source.is_template)
        term = self._landmarks.build_term(source.vertices, _START_LANDMARK_WEIGHT, np.inf)
        vertices = self._model.fit(term, weights)
        self.registration = NonRigidRegistration(
            source.template, vertices, vertices, self._visible_mask
        )
        self.depth_map = RadialDepthMap.from_mesh(vertices, target.mesh, grid)
        self._contact_lines = ContactLines(source, target, self.depth_map)
        self.flow_confidence = 0.0

    def run_schedule(self, schedule: Schedule, feature: Feature = "curvature") -> None:
        """Run the steps in order; those with optical flow compare `feature`."""
        registration, depth_map = self.registration, self.depth_map
        for step in schedule:
            vertices, normals = registration.vertices, registration.compute_normals()
            points = (
                depth_map.intersect_radial_rays(vertices)
                if step.flow
                else depth_map.project_along_normals(vertices, normals)
            )
            weights = registration.compute_tukey_weights(points, step.outlier_distance_mm)
            surface_weights = _FLOW_SURFACE_WEIGHT * weights if step.flow else weights
            term = registration.build_point_to_plane_term(points, normals, surface_weights)
            term += self._landmarks.build_term(vertices, step.landmark_weight, _LANDMARK_OUTLIER_MM)
            if step.flow:
                term += (flow_term := self._build_flow_term(step, feature, points, weights))
            term += self._contact_lines.build_term(vertices, step.contact_weight)
            if step.static_weight:
                term += build_static_term(
                    registration, self._source.vertices, depth_map, step.static_weight
                )
            if step.model:
                registration.rest_vertices = self._model.fit(term, step.model)
            if not step.solver:
                registration.vertices = registration.rest_vertices
                continue
            if step.flow:
                registration.reset_unconstrained_vertices(flow_term, normals)
            registration.solve_step(step.solver, term, step.landmark_weight)

    def exclude_occluded_vertices(self) -> bool:
        """Drop the data terms where the scan protrudes from the model. True if there are any."""
        vertices = self.registration.vertices
        occluded_mask = self._visible_mask & find_occluded_vertices(
            self._template, vertices, self.depth_map
        )
        self.registration.visible_mask = self._visible_mask & ~occluded_mask
        return bool(occluded_mask.any())

    def measure_mouth_error(self) -> float:
        """The mean distance in mm from the mouth region to the scan, each truncated."""
        template, vertices = self._template, self.registration.vertices
        offsets = (
            self.depth_map.project_along_normals(vertices, self.registration.compute_normals())
            - vertices
        )
        distances = lengths(offsets)
        mouth_distances = lengths(template.vertices - template.face.landmarks["lower_lip_bottom"])
        mask = self._visible_mask & np.isfinite(distances) & (mouth_distances < _MOUTH_RADIUS_MM)
        return float(np.minimum(distances[mask], _MAX_MOUTH_ERROR_MM).sum() / max(mask.sum(), 1))

    def build_match(self) -> Registered:
        """The result, with the supported vertices projected onto the scan."""
        vertices, normals = self.registration.vertices, self.registration.compute_normals()
        offsets = self.depth_map.project_along_normals(vertices, normals) - vertices
        supported = self.registration.visible_mask & (lengths(offsets) < _SUPPORT_DISTANCE_MM)
        heights = np.where(supported, np.einsum("ni,ni->n", offsets, normals), 0)
        return Registered(
            self._template, self._target, vertices + normals * heights[:, None], supported
        )

    def _build_flow_term(
        self, step: Step, feature: Feature, surface_points: Array, weights: Array
    ) -> DataTerm:
        """Tangential targets: `surface_points`, which are under the vertices, plus the flow."""
        vertices, gain = self.registration.vertices, step.flow_weight
        reference = get_flow_reference(self._source, self.depth_map.grid, step.downscale, feature)
        if step.flow == "dense":
            flow = reference.compute_dense_flow(self.depth_map, vertices)
            self.flow_confidence = flow.weights[:, 0, 0].sum() / reference.area_mm2
        else:
            flow = reference.compute_lucas_kanade_step(self.depth_map, vertices)
            if feature == "brightness":
                # The flow weight increases with the squared residual of the shape model.
                distances = lengths(vertices - self.registration.rest_vertices)
                confidences = weights * np.einsum("nii->n", flow.weights) + 1e-12
                ratio = np.average(distances, weights=confidences) / _NOMINAL_RESIDUAL_MM
                gain *= np.clip(ratio**2, *_FLOW_GAIN_RANGE)
        jacobians = compute_uv_jacobians(
            vertices, reference.uv * reference.pixel_mm, reference.triangles
        )
        displacements, lifted_weights = lift_flow_to_surface(
            jacobians, flow.vectors, flow.weights * (gain * weights)[:, None, None]
        )
        return DataTerm.from_targets(np.nan_to_num(surface_points) + displacements, lifted_weights)


@functools.lru_cache(maxsize=2)
def _estimate_expression(source: Registered, prior: TemplatePrior) -> Array:
    """(k,) the blendshape coefficients of a source, which need not be a neutral scan."""
    template = source.template
    model = ShapeModel(prior, template.vertices, np.zeros(prior.blendshapes.shape[2]), True)
    weights = (get_template_areas(template) * source.supported + 1e-3)[:, None, None] * np.eye(3)
    model.fit(DataTerm.from_targets(source.vertices, weights), schedules.TEMPLATE_MODEL)
    return np.where(model.expression > _MIN_BASE_EXPRESSION, model.expression, 0)

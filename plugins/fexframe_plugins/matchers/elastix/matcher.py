"""Renders feature images of two faces, registers them, and transfers the mesh vertices."""

import functools

import attrs
from attrs.validators import ge, le

from fexframe.components import render_validated_image, slot
from fexframe.data import Array, Face, Landmarks, Registered, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry import (
    find_covered_landmarks,
    find_edges,
    fit_similarity,
    get_visible_vertex_mask,
    has_colour_variation,
    interpolate_missing_vertices,
    lengths,
    nearest_anchors,
    require_support,
    weld_and_orient_mesh,
)
from fexframe.imaging import resolve_contacts
from fexframe.kinds import Renderer
from fexframe_plugins.matchers.elastix.features import (
    prepare_for_correlation,
    prepare_for_mutual_information,
)
from fexframe_plugins.matchers.elastix.outer_surface import resample_outer_surface
from fexframe_plugins.matchers.elastix.registration import (
    CORRELATION,
    MUTUAL_INFORMATION,
    Feature,
    Schedule,
    register_images,
)
from fexframe_plugins.matchers.elastix.uv_layout import UvLayout, UvParameterisation

_MAX_SURFACE_DISTANCE_MM = 0.7
# An edge that grows by more than this spans a discontinuity, not skin.
_MAX_EDGE_STRETCH = 1.6
_MIN_MOUTH_OPENING_MM = 2.0
# Larger weights make the optimiser's steps overshoot.
_WEIGHT_VALIDATORS = [ge(0.0), le(10.0)]


@attrs.frozen(kw_only=True)
class Weights:
    """The weight of each term in the cost, from 0 to 10. A term at 0 is left out.

    Attributes:
        geometry: Normalised mutual information of the `geometry` images.
        photometry: Normalised mutual information of the `photometry` images.
        gradient: Normalised cross-correlation of each channel of the `gradient` images.
        bending: The warp's bending energy.
    """

    geometry: float = attrs.field(default=2.0, validator=_WEIGHT_VALIDATORS)
    photometry: float = attrs.field(default=1.0, validator=_WEIGHT_VALIDATORS)
    gradient: float = attrs.field(default=0.0, validator=_WEIGHT_VALIDATORS)
    bending: float = attrs.field(default=10.0, validator=_WEIGHT_VALIDATORS)


@attrs.frozen(kw_only=True)
class ExpressionWeights(Weights):
    """The same terms, for two scans of one person, whose skin has the same pattern."""

    geometry: float = attrs.field(default=1.0, validator=_WEIGHT_VALIDATORS)
    photometry: float = attrs.field(default=4.0, validator=_WEIGHT_VALIDATORS)
    gradient: float = attrs.field(default=1.0, validator=_WEIGHT_VALIDATORS)
    bending: float = attrs.field(default=1.0, validator=_WEIGHT_VALIDATORS)


@attrs.frozen(kw_only=True)
class Elastix:
    """Registers feature images of both faces, on the unit square, by a B-spline warp.

    Attributes:
        size: Pixels along a side of the feature images.
        geometry: The feature of shape.
        photometry: The feature of colour. Like `gradient`, it needs colour on both faces.
        gradient: The feature of fine skin detail.
        neutral: The weights for matching to the template.
        expression: The weights for matching to the same person's neutral.
        schedule: The levels and steps of the optimisation.
    """

    size: int = attrs.field(default=1024, validator=[ge(256), le(4096)])
    geometry: Renderer = slot("renderer", "curvature")
    photometry: Renderer = slot("renderer", "albedo")
    gradient: Renderer = slot("renderer", "gradient", blur=2.0, output="vector")
    neutral: Weights = attrs.Factory(Weights)
    expression: ExpressionWeights = attrs.Factory(ExpressionWeights)
    schedule: Schedule = attrs.Factory(Schedule)

    def match(self, source: Registered, target: Face) -> Registered:
        weights = self.neutral if source.is_template else self.expression
        if not (has_colour_variation(source.face.mesh) and has_colour_variation(target.mesh)):
            weights = Weights(geometry=self.neutral.geometry, photometry=0, bending=weights.bending)
        fixed = _prepare_source(self, source, weights)
        parameterisation = fixed.layout.parameterise_face(_weld_face(target))
        moving = _render_features(self, parameterisation, weights)
        pixels = register_images(
            fixed.features, moving, fixed.mask, weights.bending, self.schedule, fixed.pixels
        )
        points, valid_mask = parameterisation.sample_surface(pixels)
        return resolve_contacts(
            _transfer_vertices(source, target, points, valid_mask & fixed.surface_mask)
        )


@attrs.frozen(eq=False)
class _FixedImages:
    """A parameterised source, the (n, 2) pixels of its vertices, and which are on its scan."""

    layout: UvLayout
    features: list[Feature]
    mask: Array
    pixels: Array
    surface_mask: Array


@functools.lru_cache(maxsize=3)
def _prepare_source(matcher: Elastix, source: Registered, weights: Weights) -> _FixedImages:
    face = (
        resample_outer_surface(source.template) if source.is_template else _weld_face(source.face)
    )
    landmark_names = find_covered_landmarks(source.template)[0]
    layout, parameterisation = UvLayout.from_source(
        face, source.vertices, matcher.size, landmark_names
    )
    anchors = nearest_anchors(source.vertices, parameterisation.mesh)
    is_near = (
        lengths(anchors.on(parameterisation.mesh.vertices) - source.vertices)
        < _MAX_SURFACE_DISTANCE_MM
    )
    surface_mask = is_near & source.supported & get_visible_vertex_mask(source.template)
    features, pixels = (
        _render_features(matcher, parameterisation, weights),
        layout.convert_to_pixels(anchors.on(parameterisation.uv)),
    )
    return _FixedImages(layout, features, parameterisation.view.mask, pixels, surface_mask)


def _weld_face(face: Face) -> Face:
    return Face(weld_and_orient_mesh(face.mesh), face.landmarks)


def _render_features(
    matcher: Elastix, parameterisation: UvParameterisation, weights: Weights
) -> list[Feature]:
    mesh, view, features = parameterisation.mesh, parameterisation.view, []
    weighted_renderers = (
        (matcher.geometry, weights.geometry),
        (matcher.photometry, weights.photometry),
    )
    for renderer, weight in weighted_renderers:
        if weight:
            image = prepare_for_mutual_information(
                render_validated_image(renderer, mesh, view), view.mask
            )
            features.append(Feature(image, MUTUAL_INFORMATION, weight))
    if weights.gradient:
        channels = prepare_for_correlation(render_validated_image(matcher.gradient, mesh, view))
        features += [Feature(image, CORRELATION, weights.gradient) for image in channels]
    if not features:
        raise ScanError("elastix requires a feature weight above 0, but all are 0 for this scan")
    return features


def _transfer_vertices(
    source: Registered, target: Face, points: Array, valid_mask: Array
) -> Registered:
    """The mesh on the valid `points`, interpolated elsewhere and across overstretched edges."""
    template, supported = source.template, valid_mask.copy()
    names = find_covered_landmarks(template)[0]
    source_points, target_points = (
        stack_landmarks(face.landmarks, names) for face in (source.face, target)
    )
    rest_vertices = fit_similarity(
        source_points, target_points, scale=None if source.is_template else 1.0
    )(source.vertices)
    edge_vertices = find_edges(template.triangles)[0]
    first, second = edge_vertices[valid_mask[edge_vertices].all(1)].T
    rest_lengths, edge_lengths = (
        lengths(rest_vertices[first] - rest_vertices[second]),
        lengths(points[first] - points[second]),
    )
    is_overstretched = edge_lengths > _MAX_EDGE_STRETCH * rest_lengths + 0.2
    supported[first[is_overstretched]] = supported[second[is_overstretched]] = False
    opening_mm = _measure_lip_height(target.landmarks) - _measure_lip_height(source.face.landmarks)
    if not source.is_template and opening_mm > _MIN_MOUTH_OPENING_MM:
        # A B-spline is continuous, so it maps parted lips over the teeth between them.
        supported[template.regions.get("lips", [])] = False
    require_support(template, supported)
    return Registered(
        template,
        target,
        interpolate_missing_vertices(template, rest_vertices, points, supported),
        supported,
    )


def _measure_lip_height(landmarks: Landmarks) -> float:
    return float(lengths(landmarks["upper_lip_top"] - landmarks["lower_lip_bottom"]))

"""The default matcher: a shape model fit, refined by optical flow or by non-rigid ICP."""

import functools
from typing import ClassVar

import attrs
import numpy as np

from fexframe.data import Face, Registered
from fexframe.geometry import has_colour_variation, require_support
from fexframe.imaging import AzimuthalGrid, find_hair_vertices, resolve_contacts
from fexframe_plugins.matchers.flow import schedules
from fexframe_plugins.matchers.flow.fitter import Fitter
from fexframe_plugins.matchers.flow.landmarks import remove_mouth_landmarks
from fexframe_plugins.matchers.flow.prior import TemplatePrior, load_prior, transfer_prior
from fexframe_plugins.matchers.flow.texture_offset import (
    estimate_texture_offset,
    has_texture_offset,
    shift_texture,
)

_MAX_OCCLUSION_REFITS = 3
# Above this error, a fit without the mouth's landmarks replaces one that is this much worse.
_MAX_MOUTH_ERROR_MM, _MIN_ERROR_RATIO = 1.0, 1.4
_TEXTURE_SHIFT_COUNT = 3
# Mean confidences of the brightness flow: sufficient alone, and sufficient to refine the shape fit.
_RELIABLE_CONFIDENCE, _MIN_CONFIDENCE = 0.3, 0.15


@attrs.frozen
class Flow:
    """Matches by landmarks and shape to a new subject, and by optical flow to their other scans.

    Attributes:
        resolution: The width of the scan's depth map in pixels, a multiple of 96.
        texture: Use the colour where both scans have it.
    """

    resolution: int = attrs.field(default=768, validator=attrs.validators.in_(range(384, 4033, 96)))
    texture: bool = True
    uses_contour_points: ClassVar[bool] = True

    def match(self, source: Registered, target: Face) -> Registered:
        template, has_colour = source.template, self.texture and has_colour_variation(target.mesh)
        prior, grid = transfer_prior(load_prior(), template), AzimuthalGrid(self.resolution)
        start_fitter = functools.partial(_start_fitter, source, target, prior, grid)
        fitter = start_fitter()
        if source.is_template:
            _exclude_occluders(fitter, schedules.TEMPLATE_COARSE)
            fitter.run_schedule(schedules.TEMPLATE_FINE)
        elif has_colour and has_colour_variation(source.face.mesh):
            fitter.run_schedule(schedules.BRIGHTNESS_COARSE, "brightness")
            if (confidence := fitter.flow_confidence) >= _RELIABLE_CONFIDENCE:
                _refine_by_brightness(fitter, source)
            else:  # the texture is overexposed, dark or unrelated
                _refine_by_curvature(fitter := start_fitter())
                if confidence > _MIN_CONFIDENCE:
                    fitter.registration.rest_vertices = fitter.registration.vertices
                    fitter.run_schedule(schedules.BRIGHTNESS_PARTIAL, "brightness")
        else:
            _refine_by_curvature(fitter)
        match = fitter.build_match()
        require_support(template, match.supported)
        supported = match.supported & source.supported
        if has_colour:
            supported &= ~find_hair_vertices(template, match.vertices, fitter.depth_map)
        return resolve_contacts(
            Registered(template, target, match.vertices, supported), fitter.depth_map
        )


def _start_fitter(
    source: Registered, target: Face, prior: TemplatePrior, grid: AzimuthalGrid
) -> Fitter:
    """The coarse model fit, without the mouth's landmarks if the surface contradicts them.

    A landmarker may detect the mentolabial fold as the mouth, especially with protruded lips.
    """
    schedule = schedules.TEMPLATE_COARSE if source.is_template else schedules.NEUTRAL_COARSE
    fitter = Fitter(source, target, prior, grid)
    fitter.run_schedule(schedule)
    if fitter.measure_mouth_error() < _MAX_MOUTH_ERROR_MM:
        return fitter
    alternative_fitter = Fitter(source, remove_mouth_landmarks(target), prior, grid)
    alternative_fitter.run_schedule([*schedule, *2 * [schedule[-1]]])
    fitter.run_schedule(schedule[-1:])
    has_lower_error = (
        _MIN_ERROR_RATIO * alternative_fitter.measure_mouth_error() < fitter.measure_mouth_error()
    )
    return alternative_fitter if has_lower_error else fitter


def _exclude_occluders(fitter: Fitter, schedule: schedules.Schedule) -> None:
    """Repeat the last step of a schedule of model fits, while there are occluded vertices."""
    for _ in range(_MAX_OCCLUSION_REFITS):
        if not fitter.exclude_occluded_vertices():
            break
        fitter.run_schedule(schedule[-1:])


def _refine_by_curvature(fitter: Fitter) -> None:
    _exclude_occluders(fitter, schedules.NEUTRAL_COARSE)
    fitter.run_schedule(schedules.CURVATURE)
    fitter.exclude_occluded_vertices()
    fitter.run_schedule(schedules.SURFACE)


def _refine_by_brightness(fitter: Fitter, source: Registered) -> None:
    fitter.exclude_occluded_vertices()
    fitter.run_schedule(schedules.BRIGHTNESS_FINE, "brightness")
    registration, depth_map, offset = fitter.registration, fitter.depth_map, np.zeros(2)
    if has_texture_offset(registration.vertices, source, depth_map):
        for _ in range(_TEXTURE_SHIFT_COUNT):
            # The surface term constrains the vertices, so the estimate of the offset is too small.
            offset += 1.2 * estimate_texture_offset(registration.vertices, source, depth_map)
            fitter.depth_map = shift_texture(depth_map, offset)
            fitter.run_schedule(schedules.BRIGHTNESS_FINE, "brightness")

"""Interpolates the measurements as a continuous surface over the azimuthal projection."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator

from fexframe.data import Array
from fexframe.geometry.head.azimuthal import HEAD_CENTRE, project_azimuthal, unproject_azimuthal
from fexframe.geometry.surface import lengths
from tools.make_head import measurements

MIRROR_X = np.array([-1.0, 1.0, 1.0])
_BLEND_RADIUS_MM = 1.7


def evaluate_surface(uv: Array) -> Array:
    """Return the (n, 3) surface points at the (n, 2) azimuthal coordinates `uv`."""
    rays = unproject_azimuthal(uv)
    radii = _fit_base_surface()(uv)
    nose_mask = lengths(uv) < 0.55
    radii[nose_mask] += _compute_nose_height(rays[nose_mask], radii[nose_mask])
    return np.asarray(HEAD_CENTRE + rays * radii[:, None])


def sample_spline(points: Sequence[Sequence[float]], sample_count: int) -> Array:
    """Return (`sample_count`, 3) uniform samples of the cubic spline through `points`."""
    spline = CubicSpline(np.linspace(0, 1, len(points)), points)
    return np.asarray(spline(np.linspace(0, 1, sample_count)))


@functools.cache
def _fit_base_surface() -> Callable[[Array], Array]:
    """Return the radius of the face without the nose, as a function of azimuthal coordinates."""
    sections = [(x, y, z) for y, section in measurements.SECTIONS.items() for x, z in section]
    # The first three mouth loops form a crease, which the smooth surface must not interpolate.
    loops = np.reshape([*measurements.EYE_LOOPS, *measurements.MOUTH_LOOPS[3:]], (-1, 3))
    left_points = np.vstack([measurements.MIDLINE, sections, measurements.BOUNDARY, loops])
    points = np.unique(np.vstack([left_points, left_points * MIRROR_X + 0.0]), axis=0)
    spline: Callable[[Array], Array] = RBFInterpolator(
        project_azimuthal(points), lengths(points - HEAD_CENTRE)
    )
    return spline


def _compute_nose_height(rays: Array, base_radii: Array) -> Array:
    """Bisect along `rays` for the height of the smooth union of face and nose over `base_radii`."""
    lower_bounds, step = np.zeros(len(rays)), 32.0
    while (step := step / 2) > 0.004:
        heights = lower_bounds + step
        distances = _compute_nose_distance(HEAD_CENTRE + rays * (base_radii + heights)[:, None])
        density = np.exp(-heights / _BLEND_RADIUS_MM) + np.exp(-distances / _BLEND_RADIUS_MM)
        lower_bounds = np.where(density > 1, heights, lower_bounds)
    return lower_bounds


def _compute_nose_distance(points: Array) -> Array:
    """Return the smooth minimum of the signed distances from `points` to `NOSE_CONES`."""
    density = np.zeros(len(points))
    points = np.column_stack([np.hypot(points[:, 0], 1.5), points[:, 1:]])
    for start, start_radius, end, end_radius in measurements.NOSE_CONES:
        axis = np.subtract(end, start)
        t = np.clip((points - start) @ axis / (axis @ axis), 0, 1)
        radii = start_radius + t * (end_radius - start_radius)
        density += np.exp((radii - lengths(points - start - t[:, None] * axis)) / _BLEND_RADIUS_MM)
    return np.asarray(-_BLEND_RADIUS_MM * np.log(density))

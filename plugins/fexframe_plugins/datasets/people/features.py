"""Draws the eyes, eyebrows, nose and lips at the bust's MPEG-4 feature points."""

import functools

import numpy as np
import scipy

from fexframe.data import Array
from fexframe_plugins.datasets.people.bust import build_bust
from fexframe_plugins.datasets.people.canvas import Canvas, build_ellipse, build_uv_atlas

_MIRROR_X = np.array([-1, 1])
_Y_AXIS = np.array([0, 1])
_LASH_RGB = np.array([26, 19, 18])


def _get_points(*names: str) -> Array:
    template = build_bust()
    return template.vertices[[template.feature_points[name] for name in names], :2]


def _interpolate_curve(points: Array, sample_count: int = 41) -> Array:
    """Return samples of the PCHIP curve through `points`, which are in increasing order of x."""
    x = np.linspace(points[0, 0], points[-1, 0], sample_count)
    return np.column_stack([x, scipy.interpolate.PchipInterpolator(*points.T)(x)])


def _add_reflection(shape: Array) -> Array:
    return np.array([shape, shape * _MIRROR_X])


def draw_eyes(canvas: Canvas, skin_rgb: Array, iris_rgb: Array, rng: np.random.Generator) -> None:
    """Draw the eyelids, sclerae, irises and eyelashes on `canvas`."""
    draw = canvas.draw_shapes
    crease_height, lash_width, pupil_radius = rng.uniform((2.4, 0.5, 1.6), (4.2, 1.1, 2.3))
    midpoints = _get_points("3.1", "3.3"), _get_points("3.2", "3.4")
    for margins, lid_midpoints in zip(build_uv_atlas().eyelid_margins, midpoints, strict=True):
        upper_lid, lower_lid = (margin[:, :2] for margin in margins)
        aperture = np.vstack([upper_lid, lower_lid[::-1]])
        draw_clipped = functools.partial(draw, clip_path=aperture)
        centre = (lid_midpoints.mean(0) + upper_lid[[0, -1]].mean(0)) / 2
        centre[1] = lid_midpoints[:, 1].mean() + 0.7
        crease = upper_lid[2:] + crease_height * _Y_AXIS
        draw([crease], skin_rgb * (0.55, 0.46, 0.44), 0.55, 0.45, width_mm=0.5)
        draw([lower_lid[2:-2] - (0, 3.5)], skin_rgb * 0.7, 0.25, 0.7, width_mm=0.6)
        draw([aperture], skin_rgb * (0.8, 0.6, 0.58), 0.8, 0.5, width_mm=1.2)
        draw([aperture], 0.22 * skin_rgb + (170, 172, 172))
        angles = rng.uniform(0, 2 * np.pi, (40, 1, 1))
        iris_fibres = centre + np.dstack([np.cos(angles), np.sin(angles)]) * [[2.4], [4.6]]
        draw_clipped([build_ellipse(upper_lid[0], 3.4, 3)], (186, 112, 106), 0.85, 0.7)
        draw_clipped([build_ellipse(upper_lid[-1], 3.5, 4)], (150, 112, 104), 0.6, 1.4)
        draw_clipped([build_ellipse(centre, 5.7, 5.7)], 0.45 * iris_rgb)
        draw_clipped([build_ellipse(centre, 4.7, 4.7)], iris_rgb, 1, 0.4)
        draw_clipped(iris_fibres, 1.35 * iris_rgb, 0.35, width_mm=0.3)
        draw([build_ellipse(centre, pupil_radius, pupil_radius)], (10, 9, 10))
        draw_clipped([upper_lid], (40, 28, 26), 0.4, 0.9, width_mm=2.2)
        draw([build_ellipse(centre - (1.3, -1.2), 0.35, 0.35)], (250, 250, 250), 0.85)
        draw([upper_lid[1:] + 0.4 * _Y_AXIS], _LASH_RGB, 0.9, 0.3, width_mm=lash_width)
        draw([lower_lid[4:] - (0, 0.7)], _LASH_RGB, 0.3, 0.35, width_mm=0.4)
        lash_roots = upper_lid[len(upper_lid) // 3 :, None]
        lash_offsets = [(0, 0.4), (1.1 * np.sign(upper_lid[0, 0]), 0.8 + lash_width)]
        draw(np.add(lash_roots, lash_offsets), _LASH_RGB, 0.4, width_mm=0.3)


def draw_brows(canvas: Canvas, hair_rgb: Array, rng: np.random.Generator) -> None:
    """Draw both eyebrows on `canvas`, each as a filled contour and 130 hairs."""
    arch_height, thickness, density = rng.uniform((-1.5, 1.9, 0.55), (1.5, 3.4, 0.9))
    offsets = [(-3, -2), (3, arch_height - 1), (3, -2)]
    centreline = _interpolate_curve(np.add(_get_points("4.1", "4.3", "4.5"), offsets))
    t = np.linspace(0, 1, len(centreline))
    half_widths = thickness * np.interp(t, [0, 0.12, 0.6, 1], [0.6, 1, 0.85, 0.2])[:, None] * (0, 1)
    contour = np.vstack([centreline + half_widths, (centreline - half_widths)[::-1]])
    canvas.draw_shapes(_add_reflection(contour), hair_rgb, 0.75 * density, 1.0)
    for reflection in (1, _MIRROR_X):
        indices = rng.integers(0, len(centreline), 130)
        roots = centreline[indices] + half_widths[indices] * rng.uniform(-1.1, 0.8, (130, 1))
        angles = np.interp(t[indices], [0, 0.25, 1], [1.3, 0.45, -0.5]) + rng.normal(0, 0.15, 130)
        tips = roots + 3.2 * np.column_stack([np.cos(angles), np.sin(angles)])
        hairs = np.stack([roots, tips], 1) * reflection
        canvas.draw_shapes(hairs, hair_rgb, 0.6 * density, 0.15, width_mm=0.3)


def draw_nose(canvas: Canvas, skin_rgb: Array) -> None:
    """Draw the alar creases, the nasolabial folds and the nostrils on `canvas`."""
    nose_wing, nose_base, mouth_corner = _get_points("9.1", "9.15", "8.3")
    shadow_rgb = skin_rgb * (0.55, 0.42, 0.38)
    ellipse = build_ellipse(nose_wing - (4, 0.5), 4.8, 6.5)
    crease = np.vstack([ellipse[-7:], ellipse[:5]])
    canvas.draw_shapes(_add_reflection(crease), shadow_rgb, 0.45, 0.8, width_mm=0.8)
    fold = np.linspace(nose_wing, mouth_corner, 6) + np.outer([1.5, 3, 4, 4.5, 4.5, 4], (1, 0.6))
    canvas.draw_shapes(_add_reflection(fold), shadow_rgb, 0.2, 1.8, width_mm=1.6)
    nostril = build_ellipse((0.47 * nose_wing[0], nose_base[1] + 3.9), 3.9, 1.5, -0.1)
    canvas.draw_shapes(_add_reflection(nostril), skin_rgb * (0.22, 0.13, 0.12), 0.92, 0.55)


def draw_lips(canvas: Canvas, skin_rgb: Array, rng: np.random.Generator) -> None:
    """Draw the vermilion, its creases and the lip contact line on `canvas`."""
    draw = canvas.draw_shapes
    contact_line = _interpolate_curve(_get_points("2.5", "2.7", "2.2", "2.6", "2.4"))
    top = _interpolate_curve(_get_points("2.5", "8.6", "8.9", "8.1", "8.10", "8.5", "2.4"))
    top[:, 1] -= 0.9 * np.exp(-((top[:, 0] / 2.5) ** 2))
    bottom = _interpolate_curve(_get_points("2.5", "8.8", "8.2", "8.7", "2.4"))
    top, bottom = (
        contact_line + (border - contact_line) * rng.uniform(0.8, 0.98) for border in (top, bottom)
    )
    lip_rgb = skin_rgb * (1 - rng.uniform(0.75, 1.2) * np.array([0.13, 0.35, 0.26]))
    draw([bottom[10:-10] - (0, 3.5)], 0.65 * skin_rgb, 0.3, 1.6, width_mm=2)
    draw([np.vstack([top, bottom[::-1]])], lip_rgb, 0.95, 0.5)
    draw([np.vstack([top, contact_line[::-1]])], 0.85 * lip_rgb, 0.6, 0.5)
    draw([(contact_line + bottom)[12:-12] / 2], 1.25 * lip_rgb, 0.4, 1.0, width_mm=1.5)
    indices = rng.choice(np.arange(3, len(contact_line) - 3), 16, replace=False)
    draw(np.stack([top[indices], bottom[indices]], 1), 0.7 * lip_rgb, 0.16, width_mm=0.3)
    draw([contact_line], 0.6 * lip_rgb, 0.6, 0.8, width_mm=1.2)
    draw([contact_line], 0.3 * lip_rgb, 0.8, 0.25, width_mm=0.4)

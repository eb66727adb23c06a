"""Defines the bust's UV atlas, and draws shapes given in millimetres on its texture."""

import functools
from collections.abc import Sequence

import attrs
import cv2
import numpy as np
from numpy.typing import ArrayLike

from fexframe.data import Array
from fexframe.geometry import Camera, interpolate, project_azimuthal, rasterise, trace_face_contours
from fexframe_plugins.datasets.people.bust import build_bust

TEXTURE_SIZE = 960
_POSITION_MAP_STRIDE = 4
_PIXELS_PER_MM = 2.5
_PIXELS_PER_RADIAN = 250
_FRONTAL_CAMERA = Camera(np.array([0.0, -30.0, 0.0]), 0.5, (340, 440))


@attrs.frozen(eq=False)
class UvAtlas:
    """The bust's texture parameterisation, with triangles added across the eyes and the mouth.

    Attributes:
        pixel_coordinates: (n, 2) the column and row of each vertex in the texture.
        eyelid_margins: The (k, 3) upper and lower margin of each eye, from the inner corner.
        position_map: The 3D position of every `_POSITION_MAP_STRIDE`th texture pixel.
        frontal_uv_map: The texture coordinates of each pixel of `_FRONTAL_CAMERA`.
    """

    triangles: Array
    pixel_coordinates: Array
    eyelid_margins: list[tuple[Array, Array]]
    position_map: Array
    frontal_uv_map: Array

    def project_to_texture(self, points: ArrayLike) -> Array:
        """Return the (..., 2) texture pixels of the frontal surface at the x and y of `points`."""
        xy = np.asarray(points, float)[..., :2]
        view_pixels = _FRONTAL_CAMERA.project(np.insert(xy.reshape(-1, 2), 2, 0, 1))
        view_pixels = view_pixels[None, :, :2].astype(np.float32)
        texture_pixels = cv2.remap(
            self.frontal_uv_map, view_pixels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return np.asarray(texture_pixels.reshape(xy.shape))


@functools.cache
def build_uv_atlas() -> UvAtlas:
    """Parameterise the bust by the azimuthal projection."""
    template = build_bust()
    vertices, contours = template.vertices, trace_face_contours(template)
    (left_eye, right_eye), mouth = contours.eyes, contours.mouth
    eyes = [(left_eye.upper, left_eye.lower), (right_eye.upper[::-1], right_eye.lower[::-1])]
    eyelid_margins = [(vertices[upper], vertices[lower]) for upper, lower in eyes]
    caps = [_triangulate_aperture(*chains) for chains in (*eyes, (mouth.upper, mouth.lower))]
    triangles = np.vstack([template.triangles, *caps])
    scale = (_PIXELS_PER_RADIAN, -_PIXELS_PER_RADIAN)
    pixels = project_azimuthal(vertices) * scale + TEXTURE_SIZE / 2
    coarse_pixels = np.column_stack([(pixels + 0.5) / _POSITION_MAP_STRIDE - 0.5, vertices[:, 2]])
    atlas_view = rasterise(coarse_pixels, triangles, (TEXTURE_SIZE // _POSITION_MAP_STRIDE,) * 2)
    position_map = interpolate(vertices, triangles, atlas_view)
    position_map[~atlas_view.mask] = (0, 0, -120)
    frontal_view = rasterise(_FRONTAL_CAMERA.project(vertices), triangles, _FRONTAL_CAMERA.size)
    frontal_uv_map = interpolate(pixels, triangles, frontal_view)
    return UvAtlas(triangles, pixels, eyelid_margins, position_map, frontal_uv_map)


def _triangulate_aperture(upper_chain: Array, lower_chain: Array) -> Array:
    """Return a triangle strip between two vertex chains that have the same end points."""
    t = np.linspace(0, 1, max(len(upper_chain), len(lower_chain)))
    upper, lower = (
        chain[np.round(t * (len(chain) - 1)).astype(int)] for chain in (upper_chain, lower_chain)
    )
    corners = [upper[:-1], lower[:-1], lower[1:], upper[:-1], lower[1:], upper[1:]]
    return np.stack(corners, -1).reshape(-1, 3)


@attrs.frozen(eq=False)
class Canvas:
    """A uint8 texture. A shape is (k, 2) x and y coordinates in a frontal view of the bust."""

    image: Array

    def draw_shapes(
        self,
        shapes: Sequence[Array] | Array,
        colour: ArrayLike,
        opacity: float = 1.0,
        blur_mm: float = 0.2,
        width_mm: float | None = None,
        clip_path: Array | None = None,
    ) -> None:
        """Fill `shapes`, or stroke them if `width_mm` is given, inside the optional `clip_path`."""
        atlas = build_uv_atlas()
        shape_paths = atlas.project_to_texture(shapes)
        margin = int((3 * blur_mm + (width_mm or 0)) * _PIXELS_PER_MM) + 3
        start = np.maximum(shape_paths.min((0, 1)).astype(int) - margin, 0)
        stop = shape_paths.max((0, 1)).astype(int) + margin
        window = self.image[start[1] : stop[1], start[0] : stop[0]]

        def rasterise_paths(paths: Array, width_mm: float | None) -> Array:
            mask = np.zeros(window.shape[:2], np.uint8)
            fixed_point_paths = list(np.round((paths - start) * 16).astype(np.int32))
            if width_mm is None:
                cv2.fillPoly(mask, fixed_point_paths, 255, cv2.LINE_AA, 4)
            else:
                thickness = max(round(width_mm * _PIXELS_PER_MM), 1)
                cv2.polylines(mask, fixed_point_paths, False, 255, thickness, cv2.LINE_AA, 4)
            return mask.astype(np.float32) / 255

        coverage = rasterise_paths(shape_paths, width_mm)
        alpha = float(opacity) * cv2.GaussianBlur(coverage, (0, 0), blur_mm * _PIXELS_PER_MM)
        if clip_path is not None:
            alpha *= rasterise_paths(atlas.project_to_texture([clip_path]), None)
        foreground = np.full_like(window, np.clip(colour, 0, 255))
        window[:] = cv2.blendLinear(foreground, window, alpha, 1 - alpha)


def build_ellipse(
    centre: ArrayLike, x_radius: float, y_radius: float, rotation: float = 0.0
) -> Array:
    """Return (24, 2) points on an ellipse. `rotation` is anticlockwise, in radians."""
    angles = np.linspace(0, 2 * np.pi, 24)
    points = (x_radius * np.cos(angles) + 1j * y_radius * np.sin(angles)) * np.exp(1j * rotation)
    return np.asarray(np.asarray(centre)[:2] + np.column_stack([points.real, points.imag]))

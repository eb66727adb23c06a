"""Fits eyeballs to the eye contours, and bakes their textures from the scan."""

from typing import Self

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import ApertureContour, Camera, lengths, render_colour, vertex_normals
from fexframe_plugins.animators.head.skin import inpaint_image
from fexframe_plugins.animators.head.submeshes import TexturedSubmesh, build_grid_triangles

IRIS_RADIUS_MM = 5.9
PUPIL_RADIUS_MM = 2.0
_CLEARANCE_MM = 0.5
_MERIDIAN_COUNT = 24


@attrs.frozen(eq=False)
class Eye:
    """An eyeball, and a socket that closes the surface between the eyeball and the eyelids.

    Attributes:
        eyeball: (b, 3) vertices in the rest pose. The first is the centre of the pupil.
        eyelid_indices: The skin vertices that can collide with the eyeball.
        clearances: The minimum z distance in mm from the eyeball to each of `eyelid_indices`.
    """

    contour: ApertureContour
    centre: Array
    radius: float
    eyeball: Array
    eyelid_indices: Array
    clearances: Array

    @classmethod
    def from_contour(cls, contour: ApertureContour, skin: Mesh) -> Self:
        """Fit an eyeball behind `contour`, at the greatest z that does not intersect `skin`."""
        vertices = skin.vertices
        corners = vertices[contour.upper[[0, -1]]]
        midpoints = vertices[[contour.top, contour.bottom]]
        radius = max(0.55 * float(lengths(corners[1] - corners[0])), 12.0)
        centre = (corners.mean(0) + midpoints.mean(0)) / 2
        centre[1] = midpoints[:, 1].mean() + 0.6
        nearby_mask = lengths(vertices - centre) < 2 * radius
        outer_mask = nearby_mask & (vertex_normals(vertices, skin.triangles)[:, 2] > 0.3)
        outer_mask[contour.loop] = True
        z_distances = vertices[:, 2] - _compute_sphere_depth(vertices, centre, radius)
        z_offset = z_distances[outer_mask].min() - _CLEARANCE_MM
        centre[2] += z_offset
        eyelid_indices = np.flatnonzero(nearby_mask & (z_distances > z_offset))
        clearances = np.minimum(z_distances[eyelid_indices] - z_offset, _CLEARANCE_MM)
        eyeball = centre + _build_eyeball_vertices(radius)
        return cls(contour, centre, radius, eyeball, eyelid_indices, clearances)

    def resolve_collisions(self, skin: Array) -> None:
        """Move the vertices of `skin` that penetrate the eyeball along +z, in place."""
        eyelids = skin[self.eyelid_indices]
        min_z = _compute_sphere_depth(eyelids, self.centre, self.radius) + self.clearances
        skin[self.eyelid_indices, 2] = np.maximum(eyelids[:, 2], min_z)

    def assemble_vertices(self, skin: Array, eyeball: Array) -> Array:
        """Return the vertices of `eyeball`, then those of the socket, which `skin` bounds."""
        return np.vstack([eyeball, self.centre, skin[self.contour.loop]])

    def build_submesh(self, skin: Array, scan: Mesh, texel_mm: float) -> TexturedSubmesh:
        """Return the eye in `skin`, textured from `scan` at about `texel_mm` per pixel."""
        texture_size = int(np.clip(2.6 * self.radius / texel_mm, 96, 256))
        camera = Camera(self.centre, 2.6 * self.radius / texture_size, (texture_size, texture_size))
        vertices = self.assemble_vertices(skin, self.eyeball)
        pixels = np.clip(camera.project(vertices)[:, :2], 0, texture_size - 1)
        eyeball_count, contour_count = len(self.eyeball), len(self.contour.loop)
        ring_count = (eyeball_count - 1) // _MERIDIAN_COUNT
        triangles = np.vstack(
            [
                _build_triangle_fan(0, _MERIDIAN_COUNT),
                1 + build_grid_triangles(ring_count, _MERIDIAN_COUNT, closed=True),
                _build_triangle_fan(eyeball_count, contour_count),
            ]
        )
        texture = _bake_eye_texture(scan, camera, pixels[-contour_count:])
        return TexturedSubmesh(vertices, triangles, pixels, texture)


def _compute_sphere_depth(points: Array, centre: Array, radius: float) -> Array:
    """Return the sphere's greatest z at the x and y of `points`; -inf outside its silhouette."""
    squared_z = radius**2 - ((points - centre)[:, :2] ** 2).sum(1)
    return np.where(squared_z > 0, centre[2] + np.sqrt(abs(squared_z)), -np.inf)


def _build_eyeball_vertices(radius: float) -> Array:
    """Return the pole, then latitude rings that include the pupil and iris boundaries."""
    sines = np.array([PUPIL_RADIUS_MM, 4.0, IRIS_RADIUS_MM]) / radius
    polar_angles = np.append(np.arcsin(sines), np.radians([36, 48, 60, 75, 90, 115]))[:, None]
    azimuths = np.linspace(0, 2 * np.pi, _MERIDIAN_COUNT, endpoint=False)
    x, y = np.sin(polar_angles) * np.cos(azimuths), np.sin(polar_angles) * np.sin(azimuths)
    rings = np.stack(np.broadcast_arrays(x, y, np.cos(polar_angles)), -1).reshape(-1, 3)
    return np.vstack([(0, 0, radius), radius * rings])


def _build_triangle_fan(centre_index: int, vertex_count: int) -> Array:
    """Return triangles from `centre_index` to the loop of the next `vertex_count` vertices."""
    loop = centre_index + 1 + np.arange(vertex_count)
    return np.column_stack([np.full(vertex_count, centre_index), loop, np.roll(loop, -1)])


def _bake_eye_texture(scan: Mesh, camera: Camera, contour_pixels: Array) -> Array:
    """Render the eye of `scan`, and extrapolate it outside `contour_pixels` by radial medians."""
    view = camera.view(scan)
    image = inpaint_image(cv2.convertScaleAbs(render_colour(scan, view), alpha=255), view.mask)
    aperture_mask = np.zeros(view.mask.shape, np.uint8)
    cv2.fillPoly(aperture_mask, [np.round(contour_pixels).astype(np.int32)], 1)
    inset_mm = cv2.distanceTransform(aperture_mask, cv2.DIST_L2, 3) * camera.pixel
    visible_mask = inset_mm > 1.0
    if not visible_mask.any():
        return image
    rows, columns = np.indices(visible_mask.shape)
    column, row = _locate_iris_centre(image, visible_mask, camera.pixel)
    radial_bins = (np.hypot(columns - column, rows - row) * camera.pixel / 0.5).astype(int)
    visible_bins = np.unique(radial_bins[visible_mask])
    visible_bins = visible_bins[: np.searchsorted(visible_bins, (IRIS_RADIUS_MM + 2.5) / 0.5) + 1]
    medians = np.array(
        [np.median(image[visible_mask & (radial_bins == index)], 0) for index in visible_bins]
    )
    radial_image = np.stack(
        [np.interp(radial_bins, visible_bins, channel) for channel in medians.T], -1
    )
    radial_image = cv2.GaussianBlur(radial_image, (0, 0), 0.25 / camera.pixel)
    # Extend the eyelid shadow outwards; otherwise it appears as a line when the eye opens further.
    border_mask = (inset_mm > 0.4) & (inset_mm < 1.2)
    shadow = np.clip(image.sum(2) / (radial_image.sum(2) + 1), 0.55, 1)
    radial_image *= inpaint_image(np.dstack([255 * shadow] * 3).astype(np.uint8), border_mask) / 255
    alpha = np.clip(inset_mm / 0.7 - 0.3, 0, 1)[..., None]
    return np.asarray(alpha * image + (1 - alpha) * radial_image).astype(np.uint8)


def _locate_iris_centre(image: Array, visible_mask: Array, pixel_mm: float) -> tuple[int, int]:
    """Return the column and row of the darkest iris-sized disc near the centre of `image`."""
    grey = image.mean(2, dtype=np.float32)
    contrast = (np.mean(np.percentile(grey[visible_mask], [20, 90])) - grey) * visible_mask
    kernel_size = 2 * round(IRIS_RADIUS_MM / pixel_mm) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size,) * 2).astype(np.float32)
    response = cv2.filter2D(contrast, -1, cv2.GaussianBlur(disc, (0, 0), 0.5 / pixel_mm))
    centre, dx, dy = len(grey) // 2, round(4 / pixel_mm), round(1.5 / pixel_mm)
    window = response[centre - dy : centre + dy + 1, centre - dx : centre + dx + 1]
    column, row = cv2.minMaxLoc(window)[3]
    return centre - dx + column, centre - dy + row

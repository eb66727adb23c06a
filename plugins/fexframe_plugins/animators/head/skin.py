"""Bakes a scan's colour into a texture for the matched skin."""

from collections.abc import Sequence

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    HEAD_CENTRE,
    HEAD_RADIUS_MM,
    UNTEXTURED_COLOUR,
    FaceContours,
    area_vectors,
    compute_smooth_normals,
    lengths,
    project_azimuthal,
    rasterise,
    render_colour,
)
from fexframe_plugins.animators.head.submeshes import TexturedSubmesh

_MAX_TEXTURE_SIZE = 2048
_OVERSAMPLING = 1.4
_EYE_RADII_MM, _MOUTH_RADII_MM = np.array([24.0, 20, 40]), np.array([36.0, 12, 40])
_OUTLIER_DISTANCE_MM = 15.0
"""Scan surfaces at a greater distance outside the skin, such as a collar, are not baked."""

_EYELID_MARGIN_MM = 1.8
"""The width of the eyelid band onto which a matching error can map the sclera."""


def ensure_colour(scan: Mesh) -> Mesh:
    """Return `scan`, with grey, frontally shaded vertex colours if it has no colour."""
    if scan.has_colour:
        return scan
    diffuse = abs(compute_smooth_normals(scan) @ (0, 0.3, 0.95))
    grey = (255 * UNTEXTURED_COLOUR * (0.4 + 0.7 * diffuse)).astype(np.uint8)
    return attrs.evolve(scan, colours=np.repeat(grey[:, None], 3, 1))


def estimate_texel_mm(scan: Mesh) -> float:
    """Return the median spacing in mm of the colour samples of `scan`, on the front of the face."""
    indices = np.flatnonzero(lengths(scan.vertices - (0, -35, 20))[scan.triangles[:, 0]] < 60)[::7]
    if not len(indices):
        return 0.6
    areas = lengths(area_vectors(scan.vertices, scan.triangles[indices]))
    texel_counts = np.full(len(indices), 2.0)
    if scan.uv is not None and scan.textures:
        texture_areas = np.array([*(texture[..., 0].size for texture in scan.textures), 0])
        (u1, v1), (u2, v2) = (scan.uv[indices, 1:] - scan.uv[indices, :1]).transpose(1, 2, 0)
        materials = 0 if scan.materials is None else scan.materials[indices]
        uv_areas = abs(u1 * v2 - v1 * u2) / 2
        texel_counts = np.maximum(uv_areas * texture_areas[materials], texel_counts)
    return float(np.clip(np.sqrt(np.median(areas / texel_counts)), 0.05, 0.6))


def bake_skin(skin: Mesh, scan: Mesh, texel_mm: float, contours: FaceContours) -> TexturedSubmesh:
    """Texture `skin` with the colour of `scan` along radial rays, and inpaint the holes."""
    eye_loops = [eye.loop for eye in contours.eyes]
    apertures = [(skin.vertices[loop].mean(0), _EYE_RADII_MM) for loop in eye_loops]
    apertures.append((skin.vertices[contours.mouth.loop].mean(0), _MOUTH_RADII_MM))
    uv = _project_to_uv(skin.vertices, apertures)
    uv_min, uv_extent = uv.min(0), np.ptp(uv, axis=0)
    scale = min(
        _OVERSAMPLING * HEAD_RADIUS_MM / texel_mm, (_MAX_TEXTURE_SIZE - 1) / uv_extent.max()
    )
    width, height = np.ceil(uv_extent * scale).astype(int) + 1

    def project_to_texture(points: Array) -> Array:
        pixels = (_project_to_uv(points, apertures) - uv_min) * scale
        return np.column_stack([pixels, lengths(points - HEAD_CENTRE)])

    skin_points, scan_points = project_to_texture(skin.vertices), project_to_texture(scan.vertices)
    coarse_size = (width // 8 + 1, height // 8 + 1)
    depth_map = rasterise(skin_points / np.array([8, 8, 1]), skin.triangles, coarse_size).depth
    depth_map = cv2.dilate(depth_map, np.ones((3, 3), np.uint8))
    columns, rows = np.clip(scan_points[:, :2] / 8, 0, (width // 8, height // 8)).astype(int).T
    skin_radii = depth_map[rows, columns]
    outlier_mask = (skin_radii > 0) & (scan_points[:, 2] > skin_radii + _OUTLIER_DISTANCE_MM)
    # A triangle at the projection's antipode would cover the whole texture.
    antipode_mask = scan.vertices[:, 2] - HEAD_CENTRE[2] < -0.95 * scan_points[:, 2]
    scan_points[outlier_mask | antipode_mask] = np.nan
    view = rasterise(scan_points, scan.triangles, (int(width), int(height)))
    texture = inpaint_image(cv2.convertScaleAbs(render_colour(scan, view), alpha=255), view.mask)
    for loop in eye_loops:
        _remove_sclera_from_lids(
            texture, skin_points[loop, :2], scale / skin_points[loop, 2].mean()
        )
    return TexturedSubmesh(skin.vertices, skin.triangles, skin_points[:, :2], texture)


def _project_to_uv(points: Array, apertures: Sequence[tuple[Array, Array]]) -> Array:
    """Project `points` azimuthally, but frontally near each (centre, radii) of `apertures`.

    Radial rays are nearly tangent to the underside of the brow and the top of the lower lip,
    which would be undersampled.
    """
    flattened_points = points.copy()
    for centre, radii in apertures:
        offsets = points - centre
        flattened_points[:, 2] -= offsets[:, 2] / (1 + (offsets**2 @ radii**-2) ** 2)
    return np.asarray(project_azimuthal(flattened_points) * (1, -1))


def _remove_sclera_from_lids(texture: Array, contour: Array, pixels_per_mm: float) -> None:
    """Darken, in place, the sclera pixels of `texture` outside the (k, 2) eye `contour`."""
    padding = 3 * _EYELID_MARGIN_MM * pixels_per_mm
    start = np.maximum(contour.min(0) - padding, 0).astype(int)
    stop = (contour.max(0) + padding).astype(int)
    patch = texture[start[1] : stop[1], start[0] : stop[0]]
    eyelid_mask = np.ones(patch.shape[:2], np.uint8)
    cv2.fillPoly(eyelid_mask, [np.round(contour - start).astype(np.int32)], 0)
    kernel_size = 2 * round(_EYELID_MARGIN_MM * pixels_per_mm / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size))
    # With the eye masked out, the remaining sclera is thin, so morphological opening removes it.
    filtered_patch = cv2.morphologyEx(patch * eyelid_mask[..., None], cv2.MORPH_OPEN, disc)
    weights = (filtered_patch.any(2) & (eyelid_mask > 0)).astype(np.float32)
    weighted_patch = np.dstack([filtered_patch * weights[..., None], weights])
    sums = cv2.GaussianBlur(weighted_patch, (0, 0), 0.4 * pixels_per_mm)
    max_colour = 1.1 * sums[..., :3] / np.maximum(sums[..., 3:], 1e-6)
    distance_mm = cv2.distanceTransform(eyelid_mask, cv2.DIST_L2, 3)[..., None] / pixels_per_mm
    alpha = np.clip(3 - 2 * distance_mm / _EYELID_MARGIN_MM, 0, 1)
    patch[:] = patch - alpha * np.maximum(patch - max_colour, 0)


def inpaint_image(image: Array, valid_mask: Array) -> Array:
    """Return the uint8 `image`, filled outside `valid_mask` by pull-push interpolation."""
    rgba = cv2.merge([*cv2.split(image), np.full(valid_mask.shape, 255, np.uint8)])
    half_size_rgba = cv2.pyrDown(cv2.copyTo(rgba, valid_mask.view(np.uint8)))
    pyramid = [cv2.pyrDown(half_size_rgba.astype(np.float32) / 255)]
    while min(pyramid[-1].shape[:2]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    estimate = pyramid[-1] / np.maximum(pyramid[-1][..., 3:], 1e-6)
    for level in pyramid[-2::-1]:
        estimate = level + (1 - level[..., 3:]) * cv2.resize(estimate, level.shape[1::-1])
    estimate = cv2.resize(cv2.convertScaleAbs(estimate[..., :3], alpha=255), valid_mask.shape[::-1])
    return np.asarray(cv2.copyTo(image, valid_mask.view(np.uint8), estimate))

"""Detects the vertices of a match at which the scan shows hair or an object instead of skin."""

import functools

import cv2
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry.head.support import get_visible_vertex_mask
from fexframe.geometry.jit import compile_kernel
from fexframe.geometry.surface import find_boundary_edges, find_edges, lengths, vertex_normals
from fexframe.imaging.radial_depth import RadialDepthMap

# Hysteresis thresholds on the scan's height above a smooth fit of the face.
_SEED_HEIGHT_MM, _MIN_HEIGHT_MM = 5.0, 2.0
_HAIR_STEP_MM, _MIN_HAIR_HEIGHT_MM = 2.5, 1.2
# Hysteresis thresholds on the log brightness below that of the skin.
_SEED_DARKNESS, _MIN_DARKNESS = 0.75, 0.5


def find_occluded_vertices(template: Template, vertices: Array, depth_map: RadialDepthMap) -> Array:
    """(n,) True where the scan protrudes from a smooth fit, as at a tube, a hand or hair.

    `vertices` are those of `template` in that fit, and `depth_map` is the scan's.
    """
    normals = vertex_normals(vertices, template.triangles)
    heights = np.einsum("ni,ni->n", depth_map.intersect_radial_rays(vertices) - vertices, normals)
    heights[~get_visible_vertex_mask(template)] = np.nan
    object_mask = _grow_seeds(template, heights > _SEED_HEIGHT_MM, heights > _MIN_HEIGHT_MM)
    # The fit follows a thin layer of hair, so only the height step at its boundary is detectable.
    edge_vertices = _get_edges(template)
    steps = heights[edge_vertices] - heights[edge_vertices[:, ::-1]]
    seed_mask = np.zeros(len(vertices), bool)
    seed_mask[edge_vertices[steps > _HAIR_STEP_MM]] = True
    raised_mask = heights > _MIN_HAIR_HEIGHT_MM
    return object_mask | _grow_hair(template, seed_mask, raised_mask, np.isnan(heights))


def find_hair_vertices(template: Template, vertices: Array, depth_map: RadialDepthMap) -> Array:
    """(n,) True in regions much darker than the skin that reach the forehead's or temples' edge.

    `vertices` are those of `template` on the scan of `depth_map`.
    """
    scale = depth_map.grid.pixel_mm / 2.5
    image = cv2.resize(depth_map.brightness, None, None, scale, scale, cv2.INTER_LINEAR)
    pixels = ((depth_map.grid.project(vertices) + 0.5) * scale - 0.5).astype(np.float32)
    samples = cv2.remap(cv2.GaussianBlur(image, (3, 3), 0.6), pixels[None], None, cv2.INTER_LINEAR)[
        0
    ]
    hair_region_mask, is_valid = _get_hair_region_mask(template), np.isfinite(samples)
    if not (is_valid & ~hair_region_mask).any():
        return np.zeros(len(vertices), bool)
    darkness = np.median(samples[is_valid & ~hair_region_mask]) - samples
    return _grow_hair(template, darkness > _SEED_DARKNESS, darkness > _MIN_DARKNESS, ~is_valid)


def _grow_hair(
    template: Template, seed_mask: Array, region_mask: Array, missing_mask: Array
) -> Array:
    """The seeded components of `region_mask` in the hair region that touch a boundary or a hole."""
    region_mask = _grow_seeds(template, seed_mask, region_mask & _get_hair_region_mask(template))
    edge_vertices = _get_edges(template)
    boundary_mask = np.zeros_like(region_mask)
    boundary_mask[_get_boundary_vertices(template)] = True
    boundary_mask[edge_vertices[missing_mask[edge_vertices[:, ::-1]]]] = True
    return _grow_seeds(template, boundary_mask, region_mask)


def _grow_seeds(template: Template, seed_mask: Array, region_mask: Array) -> Array:
    """The connected components of `region_mask` that contain a seed."""
    return _flood_fill(_get_edges(template), seed_mask & region_mask, region_mask)


@compile_kernel
def _flood_fill(edge_vertices: Array, mask: Array, region_mask: Array) -> Array:
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(len(edge_vertices)):
            first, second = edge_vertices[index, 0], edge_vertices[index, 1]
            if mask[first] != mask[second] and region_mask[first] and region_mask[second]:
                mask[first] = mask[second] = has_changed = True
    return mask


@functools.lru_cache(maxsize=4)
def _get_hair_region_mask(template: Template) -> Array:
    """(n,) True above the brows, and on the temples down to the level of the nose tip."""
    landmarks = template.face.landmarks
    right, left = landmarks["right_eye_outer"], landmarks["left_eye_outer"]
    x, y, _ = ((template.vertices - (left + right) / 2) / lengths(left - right)).T
    is_above_nose_tip = template.vertices[:, 1] > landmarks["nose_tip"][1]
    return np.asarray((y > 0.33) | ((np.abs(x) > 0.68) & is_above_nose_tip))


@functools.lru_cache(maxsize=4)
def _get_edges(template: Template) -> Array:
    return find_edges(template.triangles)[0]


@functools.lru_cache(maxsize=4)
def _get_boundary_vertices(template: Template) -> Array:
    return np.unique(find_boundary_edges(template.triangles))

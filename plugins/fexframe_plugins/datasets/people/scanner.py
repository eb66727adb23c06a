"""Simulates a scanner: resamples a head with a new triangulation, texture, light and noise."""

import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import (
    Similarity,
    build_grid_cells,
    build_rotation_matrix,
    interpolate,
    lengths,
    normalise_vectors,
    project_azimuthal,
    rasterise,
    render_colour,
    vertex_normals,
)
from fexframe_plugins.datasets.people.bust import build_bust

_HALF_FIELD_OF_VIEW_RADIANS = 1.62
_GRID_SIZE = 180
_TEXTURE_SIZE = 768
_NOISE_MM = 0.05


def sample_head_pose(rng: np.random.Generator) -> Similarity:
    """Return a random rigid transform from the head's frame to the scanner's frame."""
    rotation = build_rotation_matrix(*rng.uniform(-1, 1, 3) * (12, 8, 5))
    return Similarity(rotation, rng.normal(0, 15, 3))


def simulate_scan(head: Mesh, rng: np.random.Generator) -> Mesh:
    """Sample the outermost surface of `head` along radial rays, in the frame of `head`."""
    centre = rng.normal((0, -40, -78), 2)
    rotation = build_rotation_matrix(roll=rng.uniform(-8, 8))[:2, :2]
    scale = 0.5 / _HALF_FIELD_OF_VIEW_RADIANS
    grid_uv = project_azimuthal(head.vertices, centre) @ rotation * (scale, -scale) + 0.5
    radii = lengths(head.vertices - centre)

    def project_to_pixels(image_size: int) -> Array:
        return np.column_stack([grid_uv * image_size - 0.5, radii])

    view = rasterise(project_to_pixels(_GRID_SIZE), head.triangles, (_GRID_SIZE,) * 2)
    points = interpolate(head.vertices, head.triangles, view).reshape(-1, 3).astype(float)
    # A scanner does not capture the mouth cavity, so its depth is limited to 4 mm behind the lips.
    min_radii = cv2.morphologyEx(view.depth, cv2.MORPH_CLOSE, np.ones((15, 5), np.uint8)) - 4
    interior_mask = view.triangle >= len(build_bust().triangles)
    radial_offsets = np.maximum(min_radii - view.depth, 0) * interior_mask
    radial_offsets += rng.normal(0, _NOISE_MM, radial_offsets.shape)
    points += normalise_vectors(points - centre) * radial_offsets.reshape(-1, 1)
    triangles = _triangulate_samples(view.mask, rng)
    rows, columns = np.divmod(triangles, _GRID_SIZE)
    uv = np.stack([columns + 0.5, _GRID_SIZE - rows - 0.5], -1) / _GRID_SIZE

    light_direction = normalise_vectors(rng.normal((0, 0.35, 1), (0.2, 0.1, 0)))
    diffuse = np.maximum(vertex_normals(head.vertices, head.triangles) @ light_direction, 0)
    brightness = rng.uniform(0.94, 1.04) * (0.48 + 0.56 * diffuse[:, None])
    view = rasterise(project_to_pixels(_TEXTURE_SIZE), head.triangles, (_TEXTURE_SIZE,) * 2)
    shading = interpolate(brightness, head.triangles, view)[..., 0]
    shading += 0.025 * (rng.random(shading.shape, np.float32) - 0.5)
    texture = cv2.multiply(
        render_colour(head, view), cv2.merge([shading] * 3), scale=255, dtype=cv2.CV_8U
    )

    referenced_mask = np.bincount(triangles.ravel(), minlength=len(points)) > 0
    return Mesh(
        points[referenced_mask], (np.cumsum(referenced_mask) - 1)[triangles], uv, (texture,)
    )


def _triangulate_samples(valid_mask: Array, rng: np.random.Generator) -> Array:
    """Split each grid cell inside `valid_mask` along a random diagonal."""
    cells = build_grid_cells(np.arange(valid_mask.size).reshape(valid_mask.shape))
    cells = cells[valid_mask.ravel()[cells].all(-1)]
    cells = np.where(rng.random((len(cells), 1)) < 0.5, cells, np.roll(cells, 1, 1))
    return cells[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

"""Renders a scan whose pose and unit are unknown."""

import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.frames import compute_robust_bounds
from fexframe.geometry.transforms import Similarity


def render_stored_pose(mesh: Mesh, size: tuple[int, int], rotation: Array | None = None) -> Array:
    """Return a uint8 RGB image of `size` of all of `mesh`, along its z axis after `rotation`."""
    bounds = compute_robust_bounds(mesh)
    extent = float(np.ptp(bounds, axis=0).max()) or 1.0
    transform = Similarity(translation=-bounds.mean(0) / extent, scale=1 / extent)
    camera = Camera(np.zeros(3), 1.1 / size[0], size, np.eye(3) if rotation is None else rotation)
    return render_mesh(transform.transform_mesh(mesh), camera)

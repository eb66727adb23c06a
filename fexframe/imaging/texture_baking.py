"""Bakes a scan's colour into a texture for the registered template."""

import cv2
import numpy as np

from fexframe.data import Mesh, Registered
from fexframe.geometry.grids import find_nearest_valid_samples
from fexframe.geometry.raster import render_colour
from fexframe.imaging.radial_depth import AzimuthalGrid, RadialDepthMap


def bake_texture(registered: Registered, resolution: int = 2048) -> Mesh:
    """Return the mesh of `registered`, with the scan's colour in a texture `resolution` wide.

    The mesh has no texture if the scan has no colour. Holes take the nearest valid colour.
    """
    scan, grid = registered.face.mesh, AzimuthalGrid(resolution)
    if not scan.has_colour:
        return registered.mesh
    view = RadialDepthMap.from_mesh(registered.vertices, scan, grid).view
    texture = cv2.convertScaleAbs(render_colour(scan, view), alpha=255)
    texture = texture.reshape(-1, 3)[find_nearest_valid_samples(view.mask)]
    uv = np.abs(((grid.project(registered.vertices) + 0.5) / grid.size).clip(0, 1) - (0, 1))
    triangles = registered.template.triangles
    return Mesh(registered.vertices, triangles, uv[triangles], (texture,))

"""Resamples the template's outer surface, as a scanner would."""

import cv2
import numpy as np
import scipy

from fexframe.data import Face, Mesh, Template
from fexframe.geometry import HEAD_CENTRE, number_valid_samples, render_colour, triangulate_grid
from fexframe.imaging import AzimuthalGrid

_WIDTH = 256


def resample_outer_surface(template: Template) -> Face:
    """The template's outer skin with its apertures inpainted, for comparison with a scan.

    A template's lip and lid margins curve inwards, so they are convex where a scan is concave.
    """
    grid = AzimuthalGrid(_WIDTH)
    view = grid.rasterise(template.vertices, template.triangles)
    filled_mask = scipy.ndimage.binary_fill_holes(view.mask)
    hole_mask = (filled_mask & ~view.mask).astype(np.uint8)
    radii = cv2.inpaint(view.depth, hole_mask, 3, cv2.INPAINT_NS)[filled_mask]
    vertices = (
        HEAD_CENTRE
        + grid.compute_ray_directions(np.argwhere(filled_mask)[:, ::-1]) * radii[:, None]
    )
    colours = None
    if template.face.mesh.has_colour:
        image = cv2.convertScaleAbs(render_colour(template.face.mesh, view), alpha=255)
        colours = cv2.inpaint(image, hole_mask, 3, cv2.INPAINT_NS)[filled_mask]
    mesh = Mesh(vertices, triangulate_grid(number_valid_samples(filled_mask)), colours=colours)
    return Face(mesh, template.face.landmarks)

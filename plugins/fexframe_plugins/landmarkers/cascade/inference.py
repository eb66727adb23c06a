"""Locates named points on the surface of a mesh."""

import numpy as np

from fexframe.data import LANDMARKS, Landmarks, Mesh
from fexframe.geometry import lengths
from fexframe_plugins.landmarkers.cascade.linear_cascade import run_linear_cascade
from fexframe_plugins.landmarkers.cascade.model import Model
from fexframe_plugins.landmarkers.cascade.network_cascade import run_network_cascade
from fexframe_plugins.landmarkers.cascade.points import POINT_NAMES
from fexframe_plugins.landmarkers.cascade.projection import project_onto_surface
from fexframe_plugins.landmarkers.cascade.search import find_face

# The networks predict depth less precisely than x and y, so the projection's metric discounts it.
_NETWORK_AXIS_WEIGHTS = np.array([1, 1, 0.4])
_SEARCH_RADIUS_MM = 1.0
_MAX_CONTOUR_DISTANCE_MM = 4.0


def locate_points(mesh: Mesh, model: Model, use_colour: bool) -> Landmarks:
    """The 17 landmarks, and the contour points that are not in a hole or beyond the boundary."""
    candidate = find_face(mesh, model)
    if model.networks:
        points, pose = run_network_cascade(mesh, candidate.pose, model, use_colour)
        axis_weights = _NETWORK_AXIS_WEIGHTS
    else:
        points, pose = run_linear_cascade(mesh, candidate, model, use_colour)
        axis_weights = np.ones(3)
    scaled_mesh = Mesh(pose(mesh.vertices) * axis_weights, mesh.triangles)
    projected = project_onto_surface(points * axis_weights, scaled_mesh, _SEARCH_RADIUS_MM)
    distances = lengths(projected - points * axis_weights)
    surface_points = pose.invert()(projected / axis_weights)
    return {
        name: point
        for name, point, distance in zip(POINT_NAMES, surface_points, distances, strict=False)
        if name in LANDMARKS or distance < _MAX_CONTOUR_DISTANCE_MM
    }

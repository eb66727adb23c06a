"""The azimuthal equidistant projection of a head in the canonical frame, about the +z axis."""

import numpy as np

from fexframe.data import Array
from fexframe.geometry.surface import lengths, normalise_vectors

HEAD_CENTRE = np.array([0.0, -20.0, -75.0])
"""The centre of projection, in mm. From it, a face has almost no self-occlusion."""
HEAD_RADIUS_MM = 95.0
"""The approximate distance from `HEAD_CENTRE` to the skin."""


def project_azimuthal(points: Array, centre: Array = HEAD_CENTRE) -> Array:
    """Return the (n, 2) azimuthal coordinates of (n, 3) `points` about `centre`, in radians."""
    x, y, z = (points[:, axis] - centre[axis] for axis in range(3))
    axis_distances = np.sqrt(x * x + y * y)
    scales = np.arctan2(axis_distances, z) / np.maximum(axis_distances, 1e-30)
    return np.column_stack([x * scales, y * scales])


def unproject_azimuthal(coordinates: Array) -> Array:
    """Return the (n, 3) unit ray directions of (n, 2) azimuthal `coordinates`."""
    angles = lengths(coordinates)[:, None]
    return np.hstack([normalise_vectors(coordinates) * np.sin(angles), np.cos(angles)])

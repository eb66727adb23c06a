"""Renderers of surface geometry."""

import attrs
import numpy as np

from fexframe.data import Array, Image, Mesh, View
from fexframe.geometry import (
    compute_principal_curvatures,
    compute_smooth_normals,
    evaluate_on_welded_mesh,
    interpolate,
    normalise_vectors,
)


@attrs.frozen
class Depth:
    """One channel: depth in millimetres from `Camera.centre`, increasing towards the camera."""

    def render(self, mesh: Mesh, view: View) -> Image:
        return view.depth[..., None].copy()


@attrs.frozen
class Normals:
    """Three channels: the unit normal in camera axes, x right, y up and z towards the camera."""

    def render(self, mesh: Mesh, view: View) -> Image:
        normals = compute_smooth_normals(mesh) @ view.rotation.T
        return normalise_vectors(interpolate(normals, mesh.triangles, view))


@attrs.frozen
class Curvature:
    """One channel: mean curvature in 1/mm, positive where convex and negative where concave.

    Attributes:
        scale: The standard deviation of the smoothing kernel, in mm.
    """

    scale: float = attrs.field(default=2.0, validator=attrs.validators.gt(0))

    def render(self, mesh: Mesh, view: View) -> Image:
        mean_curvature = _compute_curvatures(mesh, self.scale).mean(1, keepdims=True)
        return interpolate(mean_curvature, mesh.triangles, view)


@attrs.frozen
class ShapeIndex:
    """One channel: Koenderink's shape index, -1 for a cup, 0 for a saddle and 1 for a cap.

    Attributes:
        scale: The standard deviation of the smoothing kernel, in mm.
    """

    scale: float = attrs.field(default=3.0, validator=attrs.validators.gt(0))

    def render(self, mesh: Mesh, view: View) -> Image:
        curvatures = interpolate(_compute_curvatures(mesh, self.scale), mesh.triangles, view)
        maximum, minimum = curvatures[..., :1], curvatures[..., 1:]
        return np.asarray(np.arctan2(maximum + minimum, np.abs(maximum - minimum)) * (2 / np.pi))


def _compute_curvatures(mesh: Mesh, scale: float) -> Array:
    return evaluate_on_welded_mesh(
        mesh, lambda welded_mesh: compute_principal_curvatures(welded_mesh, scale)
    )

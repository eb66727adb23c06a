"""Renders a subject's head in simulated expressions, poses and lights."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.components.validation import (
    animate_validated_mesh,
    list_validated_expressions,
    require_contract,
)
from fexframe.data import Array, Face, Image, Mesh, Registered, Sample, View
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.raster import interpolate
from fexframe.geometry.surface import normalise_vectors, vertex_normals
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.imaging.portraits import render_portraits
from fexframe.kinds import Needs
from fexframe.recognition.needs import get_texture_renderer
from fexframe.recognition.settings import Simulation

_AMBIENT_INTENSITY = 0.35
_OVERHEAD_LIGHT = np.array([0.0, 1, 1])
_MIN_BRIGHTNESS = 0.2
_FRONTAL_POSE = (0.0, 0.0)


def build_rest_mesh(neutral: Registered, simulation: Simulation) -> Mesh:
    """Return the head that the animator of `simulation` builds from `neutral`, at intensity 0."""
    animator = simulation.animator
    return animate_validated_mesh(animator, neutral, list_validated_expressions(animator)[0], 0.0)


def simulate_samples(neutral: Registered, simulation: Simulation, needs: Needs) -> Iterator[Sample]:
    """Yield `needs` of `neutral` for each expression of `simulation`, then each pose and light."""
    template, vertex_count = neutral.template, len(neutral.vertices)
    rest_mesh = build_rest_mesh(neutral, simulation)
    if needs.shape:
        # An animator may move unsupported vertices, for example onto the hair.
        rest_vertices, supported = rest_mesh.vertices[:vertex_count], neutral.supported
        require_contract(
            len(rest_vertices) == vertex_count
            and np.allclose(rest_vertices[supported], neutral.vertices[supported]),
            simulation.animator,
            f"with needs.shape, the first {vertex_count} vertices must be the template's",
        )
    default_view, *extra_views = (
        (pose, light)
        for pose in [_FRONTAL_POSE, *simulation.poses]
        for light in [None, *simulation.lights]
        if simulation.combine or pose == _FRONTAL_POSE or not light
    )
    expression_views = [default_view, *(extra_views if simulation.combine else ())]
    expression_meshes = (
        (animate_validated_mesh(simulation.animator, neutral, name, intensity), expression_views)
        for name, intensity in simulation.expression_intensities
    )
    for mesh, views in itertools.chain(expression_meshes, [(rest_mesh, extra_views)]):
        shape = None
        if needs.shape:
            shape = neutral.vertices + (mesh.vertices - rest_mesh.vertices)[:vertex_count]
        for pose, light in views:
            rotation = build_rotation_matrix(*pose)
            direction = normalise_vectors(np.array(light, float)) @ rotation if light else None
            brightness = _compute_brightness(mesh, rest_mesh, simulation.shading, direction)
            renderers = [
                _ShadedRenderer(brightness) if renderer == get_texture_renderer() else renderer
                for renderer in needs.pictures
            ]
            images = render_portraits(Face(mesh, neutral.face.landmarks), renderers, rotation)
            yield Sample(
                template=template,
                shape=shape,
                supported=neutral.supported,
                landmarks={} if shape is None else transfer_landmarks(template, shape),
                pictures=dict(zip(needs.pictures, map(images.__getitem__, renderers), strict=True)),
            )


def _compute_brightness(
    mesh: Mesh, rest_mesh: Mesh, shading: float, light_direction: Array | None
) -> Array:
    """Return (n,) Lambertian factors for the vertices of `mesh`, without cast shadows."""
    normals = vertex_normals(mesh.vertices, mesh.triangles)
    normal_changes = normals - vertex_normals(rest_mesh.vertices, rest_mesh.triangles)
    factors = np.maximum(1 + shading * normal_changes @ _OVERHEAD_LIGHT, _MIN_BRIGHTNESS)
    if light_direction is not None:
        diffuse = np.maximum(normals @ light_direction, 0)
        factors *= _AMBIENT_INTENSITY + (1 - _AMBIENT_INTENSITY) * diffuse
    return np.asarray(factors)


@attrs.frozen(eq=False)
class _ShadedRenderer:
    """Renders the texture, multiplied by the (n,) `brightness` of the vertices."""

    brightness: Array

    def render(self, mesh: Mesh, view: View) -> Image:
        factors = interpolate(self.brightness[:, None], mesh.triangles, view)
        return np.asarray(np.minimum(get_texture_renderer().render(mesh, view) * factors, 1))

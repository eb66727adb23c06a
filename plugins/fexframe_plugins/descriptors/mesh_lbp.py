"""Local binary patterns on a mesh surface, after Werghi, Berretti and Del Bimbo."""

import functools
from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
from attrs.validators import and_, deep_iterable, ge, gt, min_len

from fexframe.data import Array, Mesh, Sample, Template
from fexframe.errors import FexframeError
from fexframe.geometry import (
    Anchors,
    Camera,
    compute_principal_curvatures,
    interpolate,
    nearest_anchors,
    normalise_vectors,
    vertex_normals,
)
from fexframe.kinds import Needs
from fexframe_plugins.descriptors.binary_patterns import (
    NEIGHBOUR_COUNT,
    compute_regional_histograms,
)

_SAMPLING_GRID_SIZE = (40, 50)
_FIELD_OF_VIEW_FRACTION = 0.75  # of the default frontal view: from the brows to the chin


@attrs.define
class MeshLbp:
    """Uniform LBP histograms of a scalar field on the matched surface. Use the chi-square distance.

    The sampling rings are defined in barycentric coordinates on the template, so the codes do not
    depend on the pose or require a uniform mesh.

    Attributes:
        scalar: Mean "curvature", or the "shape-index".
        rings: The ring radii in millimetres. Each ring has eight points and separate histograms.
        scale: The smoothing scale of the curvature, in millimetres.
        grid: The numbers of rows and columns of regions.
    """

    scalar: Literal["curvature", "shape-index"] = "curvature"
    rings: tuple[float, ...] = attrs.field(
        default=(4.0, 8.0, 12.0), validator=and_(min_len(1), deep_iterable(gt(0)))
    )
    scale: float = attrs.field(default=2.0, validator=gt(0))
    grid: tuple[int, int] = attrs.field(default=(6, 5), validator=deep_iterable(ge(1)))

    @property
    def needs(self) -> Needs:
        return Needs(shape=True)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        """Do nothing: this descriptor has no fitted state."""

    def transform(self, samples: Sequence[Sample]) -> Array:
        return np.array([self._compute_features(sample) for sample in samples])

    def _compute_features(self, sample: Sample) -> Array:
        if sample.shape is None or sample.template is None:
            raise FexframeError("mesh-lbp requires a matched scan; shape or template is None")
        mesh = Mesh(sample.shape, sample.template.triangles)
        max_curvature, min_curvature = compute_principal_curvatures(mesh, self.scale).T
        scalar = max_curvature + min_curvature
        if self.scalar == "shape-index":
            scalar = np.arctan2(scalar, max_curvature - min_curvature)
        valid_mask, anchors = _build_ring_anchors(sample.template, tuple(self.rings))
        values = anchors.on(scalar[:, None]).reshape(1 + len(self.rings) * NEIGHBOUR_COUNT, -1)
        bits = (values[1:] >= values[0]).reshape(len(self.rings), NEIGHBOUR_COUNT, -1)
        codes = np.zeros((len(self.rings), *valid_mask.shape), np.uint8)
        codes[:, valid_mask] = np.packbits(bits, axis=1, bitorder="little")[:, 0]
        return np.ravel([compute_regional_histograms(ring, self.grid) for ring in codes])


@functools.lru_cache(maxsize=4)
def _build_ring_anchors(template: Template, radii_mm: tuple[float, ...]) -> tuple[Array, Anchors]:
    """Return the mask of frontal grid points on `template`, and anchors of them and their rings."""
    mesh = template.face.mesh
    camera = Camera.facing(template.face.landmarks, _SAMPLING_GRID_SIZE)
    view = attrs.evolve(camera, pixel=_FIELD_OF_VIEW_FRACTION * camera.pixel).view(mesh)
    centres, normals = (
        interpolate(values, mesh.triangles, view)[view.mask]
        for values in (mesh.vertices, vertex_normals(mesh.vertices, mesh.triangles))
    )
    tangents = normalise_vectors(np.cross((0, 1, 0), normals))
    bitangents = normalise_vectors(np.cross(normals, tangents))
    ring_points = [
        centres + radius * (np.cos(angle) * tangents + np.sin(angle) * bitangents)
        for radius in radii_mm
        for angle in 2 * np.pi * np.arange(NEIGHBOUR_COUNT) / NEIGHBOUR_COUNT
    ]
    return view.mask, nearest_anchors(np.vstack([centres, *ring_points]), mesh)

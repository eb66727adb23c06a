"""The reference image of a neutral scan, and the optical flow from it to another scan.

The target is warped through the current mesh into the reference. The mouth and eyes are holes in
that mesh, so teeth and eyeballs are excluded and the remaining flow is small and smooth.
"""

import functools
from typing import Literal

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Registered, View
from fexframe.geometry import HEAD_CENTRE, lengths, rasterise
from fexframe.imaging import (
    AzimuthalGrid,
    RadialDepthMap,
    compute_local_correlation,
    normalise_local_contrast,
    warp_image_by_mesh,
)
from fexframe_plugins.matchers.flow.constraints import get_constraints
from fexframe_plugins.matchers.flow.lucas_kanade import (
    accumulate_at_vertices,
    accumulate_normal_equations,
    compute_gradient_residuals,
    compute_precisions,
)

type Feature = Literal["brightness", "curvature"]

_BRIGHTNESS_BLUR_SIGMA = 0.5
# Curvatures above this, in 1/mm, are compressed, so that lips and lids do not mask the cheeks.
_CURVATURE_SCALE = 0.07
_CURVATURE_GAIN = 0.2
_LUCAS_KANADE_WEIGHT = 0.25
_CURVATURE_BLUR_SIGMA = 0.8
# DIS patch size and stride in pixels. Curvature is noisier, and needs more of both.
_PATCH_GRIDS = {"brightness": (8, 4), "curvature": (10, 3)}


@attrs.frozen(eq=False)
class VertexFlow:
    """(n, 2) flow `vectors` in the reference image, in mm, and their (n, 2, 2) `weights`."""

    vectors: Array
    weights: Array


@attrs.frozen(eq=False, slots=False)
class FlowReference:
    """One feature image of the neutral scan, at one pyramid level.

    Attributes:
        uv: (n, 2) each vertex's pixel coordinates in `image`, with the lips separated.
        downscale: The size of a pixel, in pixels of the depth map.
    """

    feature: Feature
    triangles: Array
    uv: Array
    view: View
    pixel_mm: float
    downscale: int
    image: Array

    @functools.cached_property
    def area_mm2(self) -> float:
        return float(max(np.isfinite(self.image).sum(), 1) * self.pixel_mm**2)

    def compute_dense_flow(self, depth_map: RadialDepthMap, vertices: Array) -> VertexFlow:
        """DIS optical flow, with a range of centimetres, weighted by the local correlation."""
        warped_image = self.warp_target(depth_map, vertices)
        source, target, valid_mask = normalise_local_contrast(
            self.image, warped_image, 2.5 / self.pixel_mm
        )
        flow = _create_dis_flow(*_PATCH_GRIDS[self.feature]).calc(
            _quantise_image(source), _quantise_image(target), None
        )
        target = cv2.remap(target, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
        correlation = compute_local_correlation(source, target, 3 / self.pixel_mm)
        weights = np.square(np.square(correlation.clip(0))) * valid_mask
        channels = cv2.merge([flow[..., 0] * weights, flow[..., 1] * weights, weights])
        view = self.view
        sums = accumulate_at_vertices(
            channels, self.triangles, view.triangle, view.weights, len(vertices)
        )
        vectors = sums[:, :2] / (sums[:, 2:] + 1e-9) * self.pixel_mm
        return VertexFlow(vectors, (sums[:, 2] * self.pixel_mm**2)[:, None, None] * np.eye(2))

    def compute_lucas_kanade_step(self, depth_map: RadialDepthMap, vertices: Array) -> VertexFlow:
        """One Gauss-Newton step, with a range of about a pixel and anisotropic weights."""
        triangles, vertex_count = self.triangles, len(vertices)
        gradients = _get_gradients(depth_map, self.feature, self.downscale)
        pixels = self._project_vertices(depth_map, vertices)
        residuals, moments = compute_gradient_residuals(
            gradients, pixels, self.uv, triangles, *self._samples
        )
        precisions, correlations = compute_precisions(moments, triangles, vertex_count)
        sums = accumulate_normal_equations(
            residuals, precisions, triangles, *self._samples, vertex_count
        )
        # Noise inflates the Hessian, which would shorten the step where the correlation is low.
        sums[:, :3] *= 0.3 + 0.5 * correlations[:, None]
        xx, xy, yy, x, y = _LUCAS_KANADE_WEIGHT * self._sample_stride * sums.T
        damping = 1e-3 * (xx + yy) + 1e-9
        xx, yy = xx + damping, yy + damping
        vectors = np.column_stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy**2)[:, None]
        return VertexFlow(
            vectors * self.pixel_mm, np.column_stack([xx, xy, xy, yy]).reshape(-1, 2, 2)
        )

    def warp_target(self, depth_map: RadialDepthMap, vertices: Array) -> Array:
        """The scan's feature at each pixel of the reference image."""
        image = _get_pyramid_level(depth_map, self.feature, self.downscale)
        return warp_image_by_mesh(
            image, self._project_vertices(depth_map, vertices), self.triangles, self.view
        )

    def _project_vertices(self, depth_map: RadialDepthMap, vertices: Array) -> Array:
        return (depth_map.grid.project(vertices) + 0.5) / self.downscale - 0.5

    @property
    def _sample_stride(self) -> int:
        return 2 if self.downscale == 1 else 1

    @functools.cached_property
    def _samples(self) -> tuple[Array, Array]:
        """The `offsets` and `samples` of `compute_gradient_residuals`."""
        gx, gy = _compute_image_gradients(self.image)
        derivatives = cv2.merge(
            [gx, gy, *_compute_image_gradients(gx), _compute_image_gradients(gy)[1]]
        )
        rows, columns = np.nonzero(np.isfinite(derivatives @ np.ones(5, "f4")) & self.view.mask)
        is_sampled = (rows + columns) % self._sample_stride == 0
        rows, columns = rows[is_sampled], columns[is_sampled]
        triangle_index = self.view.triangle[rows, columns]
        order = np.argsort(triangle_index, kind="stable")
        rows, columns = rows[order], columns[order]
        offsets = np.searchsorted(triangle_index[order], np.arange(len(self.triangles) + 1))
        return offsets.astype(np.uint32), np.hstack(
            [self.view.weights[rows, columns, 1:], derivatives[rows, columns]]
        )


@functools.lru_cache(maxsize=6)
def get_flow_reference(
    source: Registered, grid: AzimuthalGrid, downscale: int, feature: Feature
) -> FlowReference:
    template, level_grid = source.template, AzimuthalGrid(grid.width // downscale)
    tracked_mask = find_tracked_vertices(source, grid)
    triangles = template.triangles[tracked_mask[template.triangles].all(1)]
    uv = level_grid.project(source.vertices + get_constraints(template).lip_opening_displacement)
    supported_uv = uv[tracked_mask]
    uv -= supported_uv.min(0) - 2
    # DIS needs a minimum image size for its pyramid.
    width, height = np.maximum(np.ceil(np.ptp(supported_uv, axis=0)).astype(int) + 5, 48)
    view = rasterise(
        np.column_stack([uv, lengths(source.vertices - HEAD_CENTRE)]), triangles, (width, height)
    )
    reference = FlowReference(
        feature, triangles, uv, view, level_grid.pixel_mm, downscale, np.zeros(0)
    )
    image = reference.warp_target(get_source_depth_map(source, grid), source.vertices)
    return attrs.evolve(reference, image=image)


@functools.lru_cache(maxsize=1)
def find_tracked_vertices(source: Registered, grid: AzimuthalGrid) -> Array:
    """(n,) the supported vertices, and those on flat hair: it constrains the skin next to it."""
    surface_points = get_source_depth_map(source, grid).intersect_radial_rays(source.vertices)
    is_on_scan = lengths(surface_points - source.vertices) < 0.2
    return np.asarray(
        source.supported | (is_on_scan & get_constraints(source.template).visible_mask)
    )


@functools.lru_cache(maxsize=1)
def get_source_depth_map(source: Registered, grid: AzimuthalGrid) -> RadialDepthMap:
    return RadialDepthMap.from_mesh(source.vertices, source.face.mesh, grid)


@functools.lru_cache(maxsize=5)
def _get_pyramid_level(depth_map: RadialDepthMap, feature: Feature, downscale: int) -> Array:
    image = depth_map.brightness if feature == "brightness" else depth_map.height
    for _ in range(downscale.bit_length() - 1):
        image = cv2.resize(image, None, None, 0.5, 0.5, cv2.INTER_AREA)
    if feature == "brightness":
        return np.asarray(cv2.GaussianBlur(image, (3, 3), _BRIGHTNESS_BLUR_SIGMA))
    scale = (depth_map.grid.pixel_mm * downscale) ** -2 / _CURVATURE_SCALE
    curvature = cv2.Laplacian(
        cv2.GaussianBlur(image, (3, 3), _CURVATURE_BLUR_SIGMA), -1, scale=scale
    )
    return np.asarray(_CURVATURE_GAIN * np.arcsinh(curvature))


@functools.lru_cache(maxsize=3)
def _get_gradients(depth_map: RadialDepthMap, feature: Feature, downscale: int) -> Array:
    return np.asarray(
        cv2.merge(_compute_image_gradients(_get_pyramid_level(depth_map, feature, downscale)))
    )


def _compute_image_gradients(image: Array) -> list[Array]:
    return [cv2.Sobel(image, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0)]


def _quantise_image(image: Array) -> Array:
    return np.asarray(cv2.convertScaleAbs(image.clip(-2.5, 2.5), alpha=50, beta=128))


def _create_dis_flow(patch_size: int, patch_stride: int) -> cv2.DISOpticalFlow:
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(0)
    flow.setPatchSize(patch_size)
    flow.setPatchStride(patch_stride)
    flow.setGradientDescentIterations(12)
    flow.setVariationalRefinementIterations(0)  # the solve on the mesh regularises the flow
    return flow

"""Quality metrics from the skin detail of two colour scans of one subject."""

import functools

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Registered, View, stack_landmarks
from fexframe.geometry.raster import has_colour_variation
from fexframe.imaging.local_contrast import (
    compute_local_correlation,
    normalise_local_contrast,
    warp_image_by_mesh,
)
from fexframe.imaging.radial_depth import RadialDepthMap
from fexframe.matching.face_regions import QUALITY_GRID
from fexframe.matching.thresholds import QualityMetrics

_PIXEL_MM = QUALITY_GRID.pixel_mm
_DETAIL_RADIUS = 2.5 / _PIXEL_MM
_CORRELATION_RADIUS = round(4 / _PIXEL_MM)
_MAX_SLIDE_PIXELS = round(12 / _PIXEL_MM)
_MIN_CORRELATION, _MIN_DETAIL_ENERGY, _MIN_PIXEL_COUNT = 0.4, 0.3, 200
# `RadialDepthMap.brightness` at the grey levels 3% and 92%, beyond which detail is clipped.
_MIN_LOG_BRIGHTNESS, _MAX_LOG_BRIGHTNESS = np.log([0.03 + 0.06, 0.92 + 0.06])
_MIN_EXPOSED_FRACTION = 0.6
_MOUTH_LANDMARKS = ("right_mouth_corner", "left_mouth_corner", "upper_lip_top", "lower_lip_bottom")


@attrs.frozen(eq=False)
class _SourceImages:
    """The `height`, `brightness` and `mouth_mask` of a source, in a `view` of its `triangles`."""

    triangles: Array
    view: View
    height: Array
    brightness: Array
    mouth_mask: Array


def add_skin_metrics(
    metrics: QualityMetrics, source: Registered, result: Registered, depth_map: RadialDepthMap
) -> None:
    """Add `slide_mm`, `skin`, `mouth_skin` and `texture_mm`, if both scans have colour."""
    if not (has_colour_variation(source.face.mesh) and has_colour_variation(result.face.mesh)):
        return
    images = _render_source(source)
    height, brightness = _warp_scan(depth_map, result.vertices, images.triangles, images.view)
    metrics["slide_mm"] = _measure_slide(images.height, height)
    valid_mask = np.isfinite(images.brightness + brightness)
    source_brightness, brightness = (
        np.where(
            (image > _MIN_LOG_BRIGHTNESS) & (image < _MAX_LOG_BRIGHTNESS), image, np.float32(np.nan)
        )
        for image in (images.brightness, brightness)
    )
    # A texture that is mostly clipped carries no more information than none.
    if np.isfinite(source_brightness + brightness).sum() > _MIN_EXPOSED_FRACTION * valid_mask.sum():
        metrics.update(_compare_textures(source_brightness, brightness, images.mouth_mask))


def _measure_slide(source_height: Array, height: Array) -> float:
    """Return the length in mm of the translation that maximises the images' cross-correlation."""
    source_detail, detail, _ = normalise_local_contrast(source_height, height, _DETAIL_RADIUS)
    interior = slice(_MAX_SLIDE_PIXELS, -_MAX_SLIDE_PIXELS)
    scores = cv2.matchTemplate(detail, source_detail[interior, interior], cv2.TM_CCORR)
    shift = np.subtract(np.unravel_index(scores.argmax(), scores.shape), _MAX_SLIDE_PIXELS)
    return float(np.hypot(*shift) * _PIXEL_MM) if scores.any() else 0.0


def _warp_scan(
    depth_map: RadialDepthMap, vertices: Array, triangles: Array, view: View
) -> list[Array]:
    """Return the height and brightness of a scan, warped from `vertices` into `view`."""
    pixels, images = QUALITY_GRID.project(vertices), (depth_map.height, depth_map.brightness)
    return [warp_image_by_mesh(image, pixels, triangles, view) for image in images]


def _compare_textures(source_image: Array, image: Array, mouth_mask: Array) -> dict[str, float]:
    metrics = _measure_agreement(source_image, image, mouth_mask)
    if metrics.get("skin", 1) >= 0.9:
        return metrics
    # The texture may only be misaligned with the shape.
    shift, _ = cv2.phaseCorrelate(
        *normalise_local_contrast(source_image, image, _DETAIL_RADIUS)[:2]
    )
    if (offset_mm := float(np.hypot(*shift) * _PIXEL_MM)) <= 0.5:
        return metrics
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    shifted_image = cv2.warpAffine(image, np.c_[np.eye(2), shift], image.shape[::-1], flags=flags)
    # One translation fits the whole face only approximately, so the finest detail is removed.
    source_image, shifted_image = (
        cv2.GaussianBlur(item, (3, 3), 1) for item in (source_image, shifted_image)
    )
    shifted_metrics = _measure_agreement(source_image, shifted_image, mouth_mask)
    if shifted_metrics.get("skin", 0) > metrics["skin"] + 0.1:
        return shifted_metrics | {"texture_mm": offset_mm}
    return metrics


def _measure_agreement(source_image: Array, image: Array, mouth_mask: Array) -> dict[str, float]:
    source_detail, detail, valid_mask = normalise_local_contrast(
        source_image, image, _DETAIL_RADIUS
    )
    energy = cv2.blur(source_detail**2 + detail**2, (_CORRELATION_RADIUS, _CORRELATION_RADIUS))
    detail_mask = (valid_mask > 0) & (energy > _MIN_DETAIL_ENERGY)
    correlations = compute_local_correlation(source_detail, detail, _CORRELATION_RADIUS)
    masks = {"skin": detail_mask, "mouth_skin": detail_mask & mouth_mask}
    return {
        name: float((correlations[mask] > _MIN_CORRELATION).mean())
        for name, mask in masks.items()
        if mask.sum() > _MIN_PIXEL_COUNT
    }


@functools.lru_cache(maxsize=1)
def _render_source(source: Registered) -> _SourceImages:
    triangles = source.template.triangles
    triangles = triangles[source.supported[triangles].all(1)]
    view = QUALITY_GRID.rasterise(source.vertices, triangles)
    depth_map = RadialDepthMap.from_mesh(source.vertices, source.face.mesh, QUALITY_GRID)
    height, brightness = _warp_scan(depth_map, source.vertices, triangles, view)
    mouth_points = stack_landmarks(source.face.landmarks, _MOUTH_LANDMARKS)
    column, row = QUALITY_GRID.project(mouth_points).mean(0)
    rows, columns = np.indices(brightness.shape)
    mouth_mask = np.hypot((columns - column) / 34, (rows - row) / 20) * _PIXEL_MM < 1
    return _SourceImages(triangles, view, height, brightness, mouth_mask)

"""Measures the quality of a match from the two scans alone, in the same way for every matcher."""

import cv2
import numpy as np

from fexframe.data import Array, Registered
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.deformation import get_template_areas
from fexframe.geometry.head.coverage import find_covered_landmarks
from fexframe.geometry.surface import area_vectors, lengths, vertex_normals
from fexframe.geometry.transforms import fit_similarity
from fexframe.imaging.contacts import get_apertures
from fexframe.imaging.radial_depth import RadialDepthMap
from fexframe.matching.aperture_quality import add_aperture_metrics
from fexframe.matching.face_regions import QUALITY_GRID, get_face_regions
from fexframe.matching.rigid_shape import add_rigid_shape_metrics
from fexframe.matching.skin_quality import add_skin_metrics
from fexframe.matching.thresholds import QualityMetrics

_MAX_SURFACE_DISTANCE_MM = 1.5
_NOISE_SIGMA_MM = 2.0
_MAD_TO_SIGMA = 1.48
# Skin detail that agrees this well confirms the match, despite noise, growth or surgery.
_CONFIRMING_SKIN_FRACTION = 0.45


def measure_match_quality(
    source: Registered, result: Registered, *, has_scans: bool = True, is_size_known: bool = True
) -> QualityMetrics:
    """Return the metrics of `QUALITY_THRESHOLDS` that apply to `result`, matched from `source`.

    `has_scans` is False for already registered meshes, which lack the surface detail of a scan.
    `is_size_known` is False if either scan has an unknown unit or was rescaled for growth.
    """
    template, vertices, metrics = result.template, result.vertices, QualityMetrics()
    depth_map = RadialDepthMap.from_mesh(vertices, result.face.mesh, QUALITY_GRID)
    _add_surface_metrics(metrics, result, depth_map)
    mesh_landmarks = transfer_landmarks(template, vertices)
    landmark_distances = {
        name: float(lengths(mesh_landmarks[name] - result.face.landmarks[name]))
        for name in find_covered_landmarks(template)[0]
    }
    metrics.set_maximum("landmark_mm", landmark_distances)
    _add_distortion_metrics(metrics, source, vertices)
    add_aperture_metrics(metrics, source, result)
    if not source.is_template:
        add_skin_metrics(metrics, source, result, depth_map)
    if not has_scans or metrics.get("skin", 0) >= _CONFIRMING_SKIN_FRACTION:
        return metrics
    metrics["noise_mm"] = _measure_noise(result, depth_map)
    if not source.is_template:
        add_rigid_shape_metrics(metrics, source, result, depth_map, is_size_known)
    rigid_mask = get_face_regions(template).rigid_mask
    if "skin" not in metrics and "mouth" in get_apertures(template) and rigid_mask.sum() >= 3:
        lip_indices = get_apertures(template)["mouth"].indices
        pose = fit_similarity(source.vertices[rigid_mask], vertices[rigid_mask], scale=None)
        displacements = vertices[lip_indices] - pose(source.vertices[lip_indices])
        metrics["unverified_mm"] = float(lengths(displacements).mean())
    return metrics


def _measure_noise(result: Registered, depth_map: RadialDepthMap) -> float:
    """Return a robust standard deviation of the high-pass depth at the front of the face."""
    height = depth_map.height
    high_pass = height - cv2.GaussianBlur(height, (9, 9), _NOISE_SIGMA_MM / QUALITY_GRID.pixel_mm)
    pixels = QUALITY_GRID.project(result.vertices[get_face_regions(result.template).front_mask])
    columns, rows = pixels.round().astype(int).clip(0, np.subtract(QUALITY_GRID.size, 1)).T
    samples = np.abs(high_pass[rows, columns])
    samples = samples[np.isfinite(samples)]
    return _MAD_TO_SIGMA * float(np.median(samples)) if len(samples) else 0.0


def _add_surface_metrics(
    metrics: QualityMetrics, result: Registered, depth_map: RadialDepthMap
) -> None:
    regions = get_face_regions(result.template)
    indices = np.flatnonzero(regions.front_mask)
    normals = vertex_normals(result.vertices, result.template.triangles)[indices]
    points, areas = result.vertices[indices], get_template_areas(result.template)[indices]
    distances = lengths(depth_map.project_along_normals(points, normals) - points)
    finite_distances = distances[np.isfinite(distances)]
    covered_mask = distances < _MAX_SURFACE_DISTANCE_MM
    metrics["surface_mm"] = (
        float(np.median(finite_distances)) if len(finite_distances) else _MAX_SURFACE_DISTANCE_MM
    )
    metrics["coverage"] = float(np.average(covered_mask, weights=areas))
    metrics.regions["coverage"] = regions.find_dominant_region(indices, areas * ~covered_mask)


def _add_distortion_metrics(metrics: QualityMetrics, source: Registered, vertices: Array) -> None:
    regions = get_face_regions(source.template)
    triangles, (starts, ends) = regions.front_triangles, regions.front_edges.T
    source_lengths, edge_lengths = (
        lengths(shape[starts] - shape[ends]) + 1e-6 for shape in (source.vertices, vertices)
    )
    log_ratios, weights = np.log(edge_lengths / source_lengths), source_lengths**2
    log_ratios = np.abs(log_ratios - np.median(log_ratios))  # uniform scaling is no distortion
    log_stretch = np.quantile(log_ratios, 0.95, weights=weights, method="inverted_cdf")
    metrics["stretch"] = float(np.exp(log_stretch))
    metrics.regions["stretch"] = regions.find_dominant_region(
        starts, weights * (log_ratios >= log_stretch)
    )
    source_vectors = area_vectors(source.vertices, triangles)
    flipped_mask = (source_vectors * area_vectors(vertices, triangles)).sum(1) < 0
    areas = lengths(source_vectors)
    metrics["folded"] = float(np.average(flipped_mask, weights=areas))
    metrics.regions["folded"] = regions.find_dominant_region(triangles[:, 0], areas * flipped_mask)

"""Transfers the built-in template's regions and feature points to a custom template."""

import numpy as np

from fexframe.data import LANDMARKS, Array, Face, Mesh, Template, stack_landmarks
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.geodesics import Geodesics
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import spline_warp

_MAX_DISTANCE_MM = 12.0  # a point farther than this from the other surface has no correspondence

# For each aperture, its upper and lower regions, with feature points that seed each side.
_APERTURE_SEEDS = (
    {"upper_lip": ("8.1", "8.5", "8.6"), "lower_lip": ("8.2", "8.7", "8.8")},
    {"left_upper_lid": ("3.13",), "left_lower_lid": ("3.9",)},
    {"right_upper_lid": ("3.14",), "right_lower_lid": ("3.10",)},
)


def transfer_annotations(head: Template, face: Face) -> Template:
    """Return `face` as a template with the regions and feature points of `head`.

    `face` must be in the frame of `head`. Its missing landmarks are estimated.
    """
    mesh = face.mesh
    warped_head = warp_head_onto_face(head, face)
    head_vertices = warped_head.vertices
    used_indices = np.unique(mesh.triangles)
    anchors = nearest_anchors(mesh.vertices[used_indices], warped_head)
    valid_mask = lengths(anchors.on(head_vertices) - mesh.vertices[used_indices]) < _MAX_DISTANCE_MM

    def transfer_region(head_indices: Array) -> Array:
        indicator = np.isin(np.arange(len(head_vertices)), head_indices)[:, None] * 1.0
        return np.asarray(used_indices[valid_mask & (anchors.on(indicator)[:, 0] > 0.6)])

    def find_nearest_vertex(head_index: int, candidates: Array) -> int:
        distances = lengths(mesh.vertices[candidates] - head_vertices[head_index])
        return int(candidates[distances.argmin()])

    regions = {name: transfer_region(indices) for name, indices in head.regions.items()}
    feature_points = {
        number: find_nearest_vertex(index, used_indices)
        for number, index in head.feature_points.items()
    }
    geodesics = Geodesics(mesh)
    for seeds_by_region in _APERTURE_SEEDS:
        # A closest point can lie across the aperture, so geodesic distance decides the side.
        upper_distances, lower_distances = (
            geodesics.compute_distances([feature_points[number] for number in seeds])
            for seeds in seeds_by_region.values()
        )
        side_masks = upper_distances < lower_distances, upper_distances > lower_distances
        indices = transfer_region(np.concatenate([head.regions[name] for name in seeds_by_region]))
        for name, side_mask in zip(seeds_by_region, side_masks, strict=True):
            regions[name] = indices[side_mask[indices]]
            for number, index in head.feature_points.items():
                if index in head.regions[name] and side_mask.any():
                    feature_points[number] = find_nearest_vertex(index, np.flatnonzero(side_mask))

    estimates = stack_landmarks(transfer_landmarks(head, head_vertices))
    estimates = nearest_anchors(estimates, mesh).on(mesh.vertices)
    landmarks = {
        name: face.landmarks.get(name, estimate)
        for name, estimate in zip(LANDMARKS, estimates, strict=True)
    }
    return Template(
        Face(mesh, landmarks),
        {name: indices for name, indices in regions.items() if len(indices)},
        {
            number: index
            for number, index in feature_points.items()
            if lengths(mesh.vertices[index] - head_vertices[head.feature_points[number]])
            < _MAX_DISTANCE_MM
        },
    )


def warp_head_onto_face(head: Template, face: Face) -> Mesh:
    """Return `head` after thin-plate spline warps to the landmarks, then the surface, of `face`."""
    names = [name for name in LANDMARKS if name in face.landmarks]
    # Distant fixed points keep the spline defined for few or coplanar landmarks.
    fixed_points = 400.0 * np.vstack([np.eye(3), -np.eye(3)])
    head_controls, face_controls = (
        np.vstack([stack_landmarks(landmarks, names), fixed_points])
        for landmarks in (head.face.landmarks, face.landmarks)
    )
    vertices = spline_warp(head.vertices, head_controls, face_controls)
    aperture_indices = [*head.regions["lips"], *head.regions["lids"]]
    sample_indices = np.setdiff1d(np.arange(len(vertices)), aperture_indices)[::5]
    for _ in range(2):
        sample_points = vertices[sample_indices]
        closest_points = nearest_anchors(sample_points, face.mesh).on(face.mesh.vertices)
        valid_mask = lengths(closest_points - sample_points) < _MAX_DISTANCE_MM
        source = np.vstack([face_controls, sample_points[valid_mask]])
        target = np.vstack([face_controls, closest_points[valid_mask]])
        vertices = spline_warp(vertices, source, target, smoothing=1.0)
    return head.face.mesh.moved(vertices)

"""Measures and removes a misalignment between a scan's texture and its geometry."""

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Registered
from fexframe.geometry import HEAD_CENTRE, HEAD_RADIUS_MM, build_rotation_matrix, lengths
from fexframe.imaging import RadialDepthMap
from fexframe_plugins.matchers.flow.reference import get_flow_reference

# An expression alone moves the skin of the nose by up to about 0.7 mm.
_MIN_NOSE_OFFSET_MM, _MIN_JAW_OFFSET_MM = 0.8, 0.3
_GRID_STEP = 8


def has_texture_offset(vertices: Array, source: Registered, depth_map: RadialDepthMap) -> bool:
    """Whether the curvature is displaced from vertices that follow the texture.

    An expression moves skin over one part of the face; a texture offset affects all parts alike.
    """
    nose_offset, jaw_offset = _compute_region_offsets(vertices, source, depth_map)
    distance = np.linalg.norm(nose_offset)
    return bool(
        distance > _MIN_NOSE_OFFSET_MM and jaw_offset @ nose_offset / distance > _MIN_JAW_OFFSET_MM
    )


def estimate_texture_offset(
    vertices: Array, source: Registered, depth_map: RadialDepthMap
) -> Array:
    """(2,) the displacement of the curvature from the vertices, rightwards and downwards in mm."""
    offset = np.zeros(2)
    for _ in range(5):
        offset += _compute_region_offsets(_shift_points(vertices, offset), source, depth_map).mean(
            0
        )
    return offset


def shift_texture(depth_map: RadialDepthMap, offset: Array) -> RadialDepthMap:
    """The same scan with its brightness moved rightwards and downwards by `offset` mm."""
    grid = depth_map.grid
    radii = cv2.resize(
        np.nan_to_num(depth_map.height, nan=HEAD_RADIUS_MM),
        [side // _GRID_STEP for side in grid.size],
        interpolation=cv2.INTER_AREA,
    )
    pixels = (np.indices(radii.shape)[::-1].reshape(2, -1).T + 0.5) * _GRID_STEP - 0.5
    points = HEAD_CENTRE + grid.compute_ray_directions(pixels) * radii.reshape(-1, 1)
    flow = (grid.project(_shift_points(points, -offset)) - pixels).reshape(*radii.shape, 2)
    flow = cv2.resize(flow.astype(np.float32), grid.size)
    image = cv2.remap(depth_map.brightness, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    return attrs.evolve(depth_map, brightness_override=image)


def _compute_region_offsets(
    vertices: Array, source: Registered, depth_map: RadialDepthMap
) -> Array:
    """(2, 2) a Lucas-Kanade step on the curvature, for the nose and for the face below it."""
    reference = get_flow_reference(source, depth_map.grid, 4, "curvature")
    flow = reference.compute_lucas_kanade_step(depth_map, vertices)
    landmarks = source.face.landmarks
    nose_centre = (landmarks["nose_bridge"] + landmarks["nose_tip"]) / 2
    nose_mask = lengths(source.vertices - nose_centre) < 30
    jaw_mask = source.vertices[:, 1] < landmarks["nose_base"][1] - 3
    forces = np.einsum("nij,nj->ni", flow.weights, flow.vectors)
    return np.array(
        [
            np.linalg.solve(flow.weights[mask].sum(0) + np.eye(2), forces[mask].sum(0))
            for mask in (nose_mask, jaw_mask)
        ]
    )


def _shift_points(points: Array, offset: Array) -> Array:
    """A horizontal offset rotates about the head's axis; a vertical one translates."""
    rotated_points = (points - HEAD_CENTRE) @ build_rotation_matrix(
        yaw=np.degrees(offset[0] / HEAD_RADIUS_MM)
    ).T
    return np.asarray(HEAD_CENTRE + rotated_points - (0, offset[1], 0))

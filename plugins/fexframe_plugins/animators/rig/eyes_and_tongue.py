"""Poses the eyelids, the eyeballs and the tongue. FAP amplitudes are in mm and radians."""

from collections.abc import Mapping

import numpy as np

from fexframe.data import Array
from fexframe.geometry import build_rotation_matrix, lengths
from fexframe_plugins.animators.head.eyes import IRIS_RADIUS_MM, PUPIL_RADIUS_MM, Eye
from fexframe_plugins.animators.head.mouth import TONGUE_GRID_SHAPE


def compute_closure_displacement(
    skin: Array,
    source_chain: Array,
    source_midpoint: int,
    target_chain: Array,
    target_midpoint: int,
) -> Array:
    """Return the (n, 3) displacement of `skin` that maps one eyelid margin onto the other.

    The chains and midpoints are vertex indices. The displacement is constant along y and z.
    """

    def parameterise_chain(chain: Array, midpoint: int) -> Array:
        knots = [0, chain.tolist().index(midpoint), len(chain) - 1]
        return np.asarray(np.interp(np.arange(len(chain)), knots, [0, 0.5, 1]))

    source_t = parameterise_chain(source_chain, source_midpoint)
    target_t = parameterise_chain(target_chain, target_midpoint)
    targets = np.column_stack(
        [np.interp(source_t, target_t, axis) for axis in skin[target_chain].T]
    )
    offsets = targets - skin[source_chain]
    order = np.argsort(skin[source_chain, 0])
    source_x = skin[source_chain[order], 0]
    displacement = np.column_stack(
        [np.interp(skin[:, 0], source_x, axis, 0, 0) for axis in offsets[order].T]
    )
    displacement[source_chain] = offsets
    return displacement


def pose_eyeball(eye: Eye, side: str, amplitudes: Mapping[str, float]) -> Array:
    """Return the eyeball vertices of `eye`, posed by the `amplitudes` of `side` "l" or "r"."""
    vertices = eye.eyeball - eye.centre
    radii = lengths(vertices[:, :2])
    dilation = amplitudes[f"dilate_{side}_pupil"] / 2
    pupil_radius = np.clip(PUPIL_RADIUS_MM + dilation, 0.3, IRIS_RADIUS_MM - 0.3)
    iris_mask = (radii > 0) & (radii < IRIS_RADIUS_MM - 0.01)
    dilated_radii = np.interp(
        radii[iris_mask], [PUPIL_RADIUS_MM, IRIS_RADIUS_MM], [pupil_radius, IRIS_RADIUS_MM]
    )
    vertices[iris_mask, :2] *= (dilated_radii / radii[iris_mask])[:, None]
    vertices[iris_mask, 2] = np.sqrt(eye.radius**2 - dilated_radii**2)
    yaw, pitch = np.degrees([amplitudes[f"{angle}_{side}_eyeball"] for angle in ("yaw", "pitch")])
    translation = (0, 0, amplitudes[f"thrust_{side}_eyeball"])
    return np.asarray(eye.centre + vertices @ build_rotation_matrix(yaw, pitch).T + translation)


def pose_tongue(rest_vertices: Array, amplitudes: Mapping[str, float]) -> Array:
    """Return the tongue's `rest_vertices`, posed by `amplitudes`."""
    grid = rest_vertices.reshape(*TONGUE_GRID_SHAPE, 3).copy()
    t = np.linspace(0, 1, TONGUE_GRID_SHAPE[0])[:, None]
    tip_weights, body_weights = np.maximum(2 * t - 1, 0) ** 2, np.sin(np.pi * t)
    dx = grid[..., 0] - grid[:, TONGUE_GRID_SHAPE[1] // 2, None, 0]
    roll = amplitudes["tongue_roll"] * t
    grid[..., 0] += dx * (np.cos(roll) - 1) - tip_weights * amplitudes["shift_tongue_tip"]
    grid[..., 1] += abs(dx) * np.sin(roll) + tip_weights * amplitudes["raise_tongue_tip"]
    grid[..., 1] += body_weights * amplitudes["raise_tongue"]
    grid[..., 2] += t * amplitudes["thrust_tongue_tip"]
    return grid.reshape(-1, 3)

"""Positive and negative training meshes for the detector, and random perturbations."""

import cv2
import numpy as np
from numpy.random import Generator

from fexframe.data import LANDMARKS, Array, Mesh
from fexframe.geometry import Similarity, build_grid_cells, build_rotation_matrix, lengths
from fexframe_plugins.landmarkers.cascade.points import mirror_points

_MIRROR_SIGNS = np.array([-1, 1, 1])
_UPPER_LIP, _LOWER_LIP = map(LANDMARKS.index, ("upper_lip_top", "lower_lip_bottom"))
_UPPER_LIDS = [LANDMARKS.index("right_eye_top"), LANDMARKS.index("left_eye_top")]


def deform_randomly(mesh: Mesh, points: Array, rng: Generator) -> tuple[Mesh, Array]:
    """Apply a random smooth deformation in the canonical frame, and mirror with probability 0.5."""
    vertices = mesh.vertices
    if rng.random() < 0.5:
        vertices, points = vertices * _MIRROR_SIGNS, mirror_points(points)
    # Gaussian displacements at three scales: landmark, facial feature and whole face.
    centres = np.vstack([points, points, rng.uniform((-70, -90, -50), (70, 70, 0), (8, 3))])
    sigmas = np.repeat([7.0, 18.0, 35.0], [17, 17, 8])
    deviations = np.array([0.35] * 8 + [1.0] * 5 + [1.3] * 4)[:, None] * (0.8, 0.8, 1.2)
    displacement_sets = [rng.normal(0, deviations), rng.normal(0, 1.2 * deviations)]
    displacement_sets = [
        0.8 * (displacements + mirror_points(displacements)) + rng.normal(0, 0.3 * deviations)
        for displacements in displacement_sets
    ]
    displacements = np.vstack(
        [*displacement_sets, rng.normal(0, (1.3, 1.3, 2.0), (8, 3))]
    ) * rng.uniform(0.2, 1.2)
    # A row of kernels along each lip varies its thickness.
    lip_offsets = np.array([[-10, 0, -2], [0, 0, 0], [10, 0, -2]])
    centres = np.vstack(
        [centres, points[_UPPER_LIP] + lip_offsets, points[_LOWER_LIP] + lip_offsets]
    )
    sigmas = np.append(sigmas, [7.0] * 6)
    upper, lower = rng.normal(-0.4, 0.8) + rng.normal(0, 0.5, 2)
    lip_protrusion = rng.normal(-0.2, 0.7)
    displacements = np.vstack(
        [displacements, [(0, upper, lip_protrusion)] * 3, [(0, -1.3 * lower, lip_protrusion)] * 3]
    )
    # One kernel on each upper lid varies the eye opening.
    centres, sigmas = np.vstack([centres, points[_UPPER_LIDS]]), np.append(sigmas, [5.5] * 2)
    displacements = np.vstack([displacements, [(0, rng.normal(0.3, 1.1), 0)] * 2])
    stretch = np.diag(np.exp(rng.normal(0, (0.05, 0.05, 0.13))))
    stretch[1, 2], stretch[2, 1] = rng.normal(0, 0.07, 2)

    positions = np.vstack([points, vertices])
    # Each kernel's exponent is quadratic in the position, so one matrix product gives them all.
    powers = np.column_stack([positions, lengths(positions) ** 2, np.ones(len(positions))]).astype(
        np.float32
    )
    quadratics = np.column_stack([-2 * centres, np.ones(len(centres)), lengths(centres) ** 2])
    exponents = powers @ (quadratics.T / (-2 * sigmas**2)).astype(np.float32)
    kernel_weights = np.exp(exponents.clip(-20, 0, out=exponents), out=exponents)
    positions = (positions + kernel_weights @ displacements.astype(np.float32)) @ stretch
    return mesh.moved(positions[len(points) :]), positions[: len(points)]


def sample_pose_perturbation(rng: Generator, size: float) -> Similarity:
    """A random pose error; `size` 1 is the typical error of a nose candidate."""
    yaw, pitch, roll = size * rng.normal(0, (11, 13, 13))
    translation = size * rng.normal(0, (5, 6, 4))
    return Similarity(
        build_rotation_matrix(yaw, pitch, roll),
        translation,
        float(np.exp(size * rng.normal(0, 0.14))),
    )


def generate_smooth_noise(rng: Generator, shape: tuple[int, ...], wavelength: float) -> Array:
    """Noise of about unit variance, with a correlation length of `wavelength` pixels."""
    knots = rng.standard_normal(
        [int(side_length / wavelength) + 2 for side_length in shape], np.float32
    )
    return np.asarray(cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC))


def generate_negative_mesh(rng: Generator, side_length: int = 56) -> Mesh:
    """A dome with bumps, ridges and ripples, as hair, ears, hands and clothes have."""
    x, y = np.meshgrid(*[np.linspace(-100, 100, side_length)] * 2)
    z = -(x**2) / rng.uniform(60, 400) - y**2 / rng.uniform(80, 800)
    for wavelength in (2, 4, 8, 16):
        z += generate_smooth_noise(rng, z.shape, wavelength) * wavelength * rng.uniform(0, 1) ** 3
    for index in range(rng.integers(1, 8)):
        dx, dy = np.array([x, y]) - rng.normal(0, 30 * min(index, 1), (2, 1, 1))
        width, height = rng.uniform(6, 25), rng.uniform(6, 50)
        amplitude = rng.normal(0, 12) if index else rng.uniform(8, 35)
        z += amplitude * np.exp(-((dx / width) ** 2) - (dy / height) ** 2)
    if rng.random() < 0.4:
        z = (z + z[:, ::-1]) / 2
    cells = build_grid_cells(np.arange(side_length * side_length).reshape(side_length, side_length))
    triangles = np.vstack([cells[:, [0, 3, 1]], cells[:, [3, 2, 1]]])
    return Mesh(np.stack([x, y, z], -1).reshape(-1, 3), triangles)

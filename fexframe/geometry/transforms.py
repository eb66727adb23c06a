"""Similarity transforms and thin-plate spline warps."""

from typing import Self

import attrs
import numpy as np
import scipy

from fexframe.data import Array, Face, Landmarks, Mesh


@attrs.frozen(eq=False)
class Similarity:
    """The transform `scale * rotation @ point + translation`. Call it on (..., 3) points.

    Attributes:
        rotation: (3, 3), with determinant 1.
        translation: (3,).
        scale: A positive factor.
    """

    rotation: Array = attrs.Factory(lambda: np.eye(3))
    translation: Array = attrs.Factory(lambda: np.zeros(3))
    scale: float = 1.0

    def __call__(self, points: Array) -> Array:
        return np.asarray(points @ (self.scale * self.rotation.T) + self.translation)

    def invert(self) -> Self:
        """Return the inverse transform."""
        rotation = self.rotation.T
        return type(self)(rotation, -rotation @ self.translation / self.scale, 1 / self.scale)

    def compose_with(self, other: Similarity) -> Self:
        """Return the transform that applies this one first, then `other`."""
        rotation = other.rotation @ self.rotation
        return type(self)(rotation, other(self.translation), self.scale * other.scale)

    def transform_mesh(self, mesh: Mesh) -> Mesh:
        """Return `mesh` with transformed vertices."""
        return mesh.moved(self(mesh.vertices))

    def transform_landmarks(self, landmarks: Landmarks) -> dict[str, Array]:
        """Return the transformed `landmarks`."""
        return {name: self(point) for name, point in landmarks.items()}

    def transform_face(self, face: Face) -> Face:
        """Return `face` with a transformed mesh and landmarks."""
        return Face(self.transform_mesh(face.mesh), self.transform_landmarks(face.landmarks))


def solve_kabsch(covariances: Array) -> tuple[Array, Array]:
    """Return the rotations R that maximise trace(Rᵀ C), and those maxima (Kabsch 1976).

    `covariances` holds the (..., 3, 3) cross-covariance matrices C. R is never a reflection.
    """
    left, singular_values, right = np.linalg.svd(covariances)
    signs = np.ones_like(singular_values)
    signs[..., 2] = np.sign(np.linalg.det(left @ right))
    return (left * signs[..., None, :]) @ right, np.vecdot(singular_values, signs)


def fit_similarity(
    source: Array, target: Array, weights: Array | None = None, scale: float | None = 1.0
) -> Similarity:
    """Return the least-squares transform from (n, 3) `source` to `target` (Umeyama 1991).

    The (n,) `weights` default to uniform. `scale` is fixed, or is fitted if it is None.
    """
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = weights @ source, weights @ target
    source_offsets, target_offsets = source - source_centre, target - target_centre
    rotation, trace = solve_kabsch(target_offsets.T @ (source_offsets * weights[:, None]))
    if scale is None:
        scale = float(trace / (weights @ (source_offsets**2).sum(1)))
    return Similarity(rotation, target_centre - scale * rotation @ source_centre, scale)


def build_rotation_matrix(yaw: float = 0, pitch: float = 0, roll: float = 0) -> Array:
    """Return the (3, 3) rotation by `roll` about z, `pitch` about x, then `yaw` about y.

    Angles are in degrees. Positive `yaw` rotates a face to its left, positive `pitch` downwards,
    and positive `roll` towards its right shoulder.
    """
    angles = np.radians([yaw, pitch, roll])
    (cos_y, cos_x, cos_z), (sin_y, sin_x, sin_z) = np.cos(angles), np.sin(angles)
    rotation_y = np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
    rotation_x = np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
    rotation_z = np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]])
    return np.asarray(rotation_y @ rotation_x @ rotation_z)


def spline_warp(points: Array, source: Array, target: Array, smoothing: float = 0.0) -> Array:
    """Return (n, d) `points` warped by the thin-plate spline from (p, d) `source` to `target`.

    d is 2 or 3. `smoothing` is the regularisation weight; 0 interpolates exactly.
    """
    # The biharmonic kernel is r² log r in 2D and r in 3D.
    kernel = "thin_plate_spline" if source.shape[1] == 2 else "linear"
    spline = scipy.interpolate.RBFInterpolator(
        source, target - source, kernel=kernel, degree=1, smoothing=smoothing
    )
    return np.asarray(points + spline(points))

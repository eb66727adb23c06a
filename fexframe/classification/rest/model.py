"""A Gaussian model of resting faces, with a matched filter for each expression."""

from functools import cached_property
from pathlib import Path
from typing import Self

import attrs
import numpy as np
import scipy

from fexframe.data import Array
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.archive import Format

REST_MODEL_FORMAT = Format("rest model", 1)
DEFAULT_MODEL_PATH = Path(__file__).with_name("model.npz")

# (length scale, standard deviation) in mm of the Gaussian kernels that model the identities
# and matching errors that the training scans lack.
_KERNELS_MM = ((60.0, 2.0), (25.0, 1.0), (10.0, 0.5))


@attrs.frozen(eq=False, slots=False)
class RestModel:
    """The distribution of p sample points of resting faces, in the built-in head's frame.

    Attributes:
        vertex_indices: (p,) the built-in head's vertices that are sampled.
        mean: (p, 3) the mean resting face.
        noise_mm: (p,) the standard deviation of each point's independent matching error.
        identity_factors: (k, 3p) principal components, scaled by their standard deviations.
        displacements: (e, p, 3) typical expressions.
    """

    vertex_indices: Array
    mean: Array
    noise_mm: Array
    identity_factors: Array
    displacements: Array

    @classmethod
    def load(cls, path: Path = DEFAULT_MODEL_PATH) -> Self:
        return cls(**REST_MODEL_FORMAT.read(path))

    def compute_z_score(self, points: Array, valid_mask: Array) -> float:
        """Return the largest offset of (p, 3) `points` along any of `displacements`.

        The unit is the standard deviation of resting faces along it. Points outside `valid_mask`
        are marginalised out.
        """
        points, mean = points[valid_mask], self.mean[valid_mask]
        residual = fit_similarity(points, mean, scale=None)(points) - mean
        rows = np.concatenate([residual[None], self.displacements[:, valid_mask]])
        coordinate_mask = np.repeat(valid_mask, 3)
        factor = np.linalg.cholesky(self._covariance[np.ix_(coordinate_mask, coordinate_mask)])
        whitened = scipy.linalg.solve_triangular(factor, rows.reshape(len(rows), -1).T, lower=True)
        norms = np.linalg.norm(whitened[:, 1:], axis=0)
        return float((whitened[:, 0] @ whitened[:, 1:] / np.maximum(norms, 1e-9)).max())

    @cached_property
    def _covariance(self) -> Array:
        squared_distances = scipy.spatial.distance.cdist(self.mean, self.mean, "sqeuclidean")
        kernel = np.diag(self.noise_mm**2)
        for length, deviation in _KERNELS_MM:
            kernel += deviation**2 * np.exp(-squared_distances / (2 * length**2))
        factors = self.identity_factors.astype(np.float64)
        return np.asarray(np.kron(kernel, np.eye(3)) + factors.T @ factors)

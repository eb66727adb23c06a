"""A low-dimensional deformation model: pose, blendshapes, identity and smooth residual modes."""

import attrs
import numpy as np
import scipy

from fexframe.data import Array
from fexframe_plugins.matchers.flow.prior import TemplatePrior
from fexframe_plugins.matchers.flow.registration import DataTerm

_POSE_PRECISION = 1.0


@attrs.frozen
class ModelWeights:
    """The regularisation of a `ShapeModel`, relative to a data weight of 1 per square mm.

    Attributes:
        smoothing_length_mm: Its fourth power is the weight of the residual's bending energy.
        displacement: The weight of the residual's squared length, per square mm.
        blendshape_l2: The weight of the squared blendshape coefficients.
        blendshape_l1: The weight of their sum, which favours few active blendshapes.
        identity: The weight of the squared identity coefficients.
    """

    smoothing_length_mm: float
    displacement: float
    blendshape_l2: float
    blendshape_l1: float
    identity: float = 30.0


class ShapeModel:
    """Linear deformations of `base_vertices`, with bounded blendshape coefficients.

    Args:
        base_expression: (k,) the blendshape coefficients that `base_vertices` already shows.
            A fit can remove at most these, and add any amount.
        has_identity: Whether scale and identity vary too, as they do for the template.

    Attributes:
        expression: (k,) the blendshape coefficients of the last fit.
    """

    def __init__(
        self, prior: TemplatePrior, base_vertices: Array, base_expression: Array, has_identity: bool
    ) -> None:
        self._prior, self._base_vertices = prior, base_vertices
        self._base_expression = self.expression = base_expression
        centred_vertices = base_vertices - base_vertices.mean(0)
        pose = [np.cross(axis, centred_vertices) for axis in np.eye(3)]
        if has_identity:
            pose.append(centred_vertices)
        self._pose_count = len(pose)
        identity_modes = prior.identity_modes[..., : None if has_identity else 0]
        self._basis = np.concatenate(
            [np.stack(pose, 2), identity_modes, prior.blendshapes], 2, dtype=np.float32
        )

    def fit(self, term: DataTerm, weights: ModelWeights) -> Array:
        """(n, 3) the vertices that minimise the data term plus the regularisation."""
        prior, modes = self._prior, self._prior.smooth_modes
        matrix, vector = self._build_normal_equations(term)
        residual_count = 3 * modes.shape[1]
        free_count = len(vector) - len(self.expression)
        mode_precision = weights.smoothing_length_mm**4 * prior.mode_bending
        mode_precision[1:, 1:] += weights.displacement * prior.mode_mass[1:, 1:]
        matrix[:residual_count, :residual_count] += np.kron(np.eye(3), mode_precision)
        precisions = np.full(len(vector), 1e-6)
        precisions[residual_count:] = weights.identity
        precisions[residual_count : residual_count + self._pose_count] = _POSE_PRECISION
        precisions[free_count:] = weights.blendshape_l2
        vector[free_count:] -= weights.blendshape_l1 / 2 * (self._base_expression == 0)
        matrix[np.diag_indices_from(matrix)] = matrix.diagonal() * (1 + 1e-5) + precisions
        coefficients = _solve_bounded_tail(matrix, vector, -self._base_expression).astype("f4")
        self.expression = self._base_expression + coefficients[free_count:]
        residual = modes @ coefficients[:residual_count].reshape(3, -1).T
        displacement = self._basis.reshape(residual.size, -1) @ coefficients[residual_count:]
        return np.asarray(self._base_vertices + residual + displacement.reshape(-1, 3))

    def _build_normal_equations(self, term: DataTerm) -> tuple[Array, Array]:
        """The upper triangle and right-hand side; the x, y and z smooth modes come first."""
        indices = np.flatnonzero(np.einsum("nii->n", term.weights))
        basis, modes = self._basis[indices], self._prior.smooth_modes[indices]
        mode_count, weights = modes.shape[1], term.weights[indices].astype(np.float32)
        weighted_basis = weights @ basis
        matrix = np.zeros(2 * [3 * mode_count + basis.shape[2]])
        blocks = [slice(axis * mode_count, (axis + 1) * mode_count) for axis in range(3)]
        tail = slice(3 * mode_count, None)
        for row in range(3):
            matrix[blocks[row], tail] = modes.T @ weighted_basis[:, row]
            for column in range(row, 3):
                matrix[blocks[row], blocks[column]] = modes.T @ (
                    modes * weights[:, row, column, None]
                )
        flat_basis = basis.reshape(-1, basis.shape[2])
        matrix[tail, tail] = flat_basis.T @ weighted_basis.reshape(flat_basis.shape)
        forces = term.compute_forces_at(self._base_vertices)[indices].astype(np.float32)
        return matrix, np.concatenate(
            [(forces.T @ modes).ravel(), forces.ravel() @ flat_basis], dtype=float
        )


def _solve_bounded_tail(matrix: Array, vector: Array, lower_bounds: Array) -> Array:
    """Minimise x'Ax - 2b'x, given A's upper triangle, with lower bounds on the last variables."""
    factor = scipy.linalg.cholesky(matrix, check_finite=False)
    right_side = scipy.linalg.solve_triangular(factor, vector, "T", check_finite=False)
    if len(lower_bounds):
        tail = slice(-len(lower_bounds), None)
        shift = factor[tail, tail] @ lower_bounds
        excess = scipy.optimize.nnls(factor[tail, tail], right_side[tail] - shift, maxiter=10_000)[
            0
        ]
        right_side[tail] = factor[tail, tail] @ excess + shift
    return np.asarray(scipy.linalg.solve_triangular(factor, right_side, check_finite=False))

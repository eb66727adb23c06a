"""The state of a regularised non-rigid ICP, and its data terms."""

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry import get_template_areas, lengths, vertex_normals
from fexframe_plugins.matchers.flow.constraints import get_solver

_MIN_FLOW_WEIGHT = 0.015


@attrs.frozen(eq=False)
class DataTerm:
    """The energy x'Wx - 2f'x of each vertex x: (n, 3, 3) `weights` W and (n, 3) `forces` f."""

    weights: Array
    forces: Array

    @classmethod
    def from_targets(cls, targets: Array, weights: Array) -> DataTerm:
        return cls(weights, np.einsum("nij,nj->ni", weights, targets))

    @classmethod
    def from_points(
        cls, vertex_count: int, indices: Array, targets: Array, weights: Array
    ) -> DataTerm:
        """A term on some vertices only. Repeated indices accumulate."""
        term = cls(np.zeros((vertex_count, 3, 3)), np.zeros((vertex_count, 3)))
        np.add.at(term.weights, indices, weights)
        np.add.at(term.forces, indices, np.einsum("nij,nj->ni", weights, targets))
        return term

    def __add__(self, other: DataTerm) -> DataTerm:
        return DataTerm(self.weights + other.weights, self.forces + other.forces)

    def compute_forces_at(self, vertices: Array) -> Array:
        return np.asarray(self.forces - np.einsum("nij,nj->ni", self.weights, vertices))


@attrs.frozen
class SolverStage:
    """The parameters of one solve.

    Attributes:
        smoothing_length_mm: Its fourth power is the weight of the bending energy.
        cg_iteration_count: Conjugate-gradient iterations.
        preconditioner_weight: The data weight per square mm that the preconditioner assumes.
            It changes only the convergence rate; a low value favours tangential motion.
    """

    smoothing_length_mm: float
    cg_iteration_count: int = 5
    preconditioner_weight: float = 0.1


@attrs.define(eq=False)
class NonRigidRegistration:
    """`vertices`, as a smooth displacement from `rest_vertices`.

    Only the vertices in `visible_mask` have surface and flow terms.
    """

    template: Template
    rest_vertices: Array
    vertices: Array
    visible_mask: Array

    def compute_normals(self) -> Array:
        return vertex_normals(self.vertices, self.template.triangles)

    def solve_step(self, stage: SolverStage, term: DataTerm, landmark_weight: float) -> None:
        """Minimise the data term plus the bending energy."""
        solver = get_solver(
            self.template, stage.smoothing_length_mm, stage.preconditioner_weight, landmark_weight
        )
        self.vertices = self.rest_vertices + solver.solve(
            self.vertices - self.rest_vertices,
            term.compute_forces_at(self.rest_vertices),
            term.weights,
            stage.cg_iteration_count,
        )

    def reset_unconstrained_vertices(self, flow_term: DataTerm, normals: Array) -> None:
        """Start the next solve from the rest shape, tangentially, where the flow has no weight.

        Conjugate gradients converge slowly there, and would retain the errors of a coarser step.
        """
        weights = np.einsum("nii->n", flow_term.weights) / (2 * get_template_areas(self.template))
        offsets = self.vertices - self.rest_vertices
        offsets -= normals * np.einsum("ni,ni->n", offsets, normals)[:, None]
        self.vertices = self.vertices - offsets / (1 + weights / _MIN_FLOW_WEIGHT)[:, None]

    def compute_tukey_weights(self, surface_points: Array, outlier_distance_mm: float) -> Array:
        """(n,) Tukey's biweight of each vertex's distance; 0 where `surface_points` is NaN."""
        ratios = np.fmin(lengths(surface_points - self.vertices) / outlier_distance_mm, 1)
        return np.asarray(self.visible_mask * (1 - ratios**2) ** 2)

    def build_point_to_plane_term(
        self, surface_points: Array, normals: Array, weights: Array
    ) -> DataTerm:
        """A term with (n,) `weights` per square mm that leaves tangential motion free."""
        scaled_normals = normals * (weights * get_template_areas(self.template))[:, None]
        offsets = np.nan_to_num(np.einsum("ni,ni->n", normals, surface_points))
        return DataTerm(
            np.einsum("ni,nj->nij", scaled_normals, normals), scaled_normals * offsets[:, None]
        )

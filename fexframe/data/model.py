"""Paper A's Facial Expression Morphable Model, FEx-MM."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from fexframe.data.basis import Basis
from fexframe.data.mesh import Array, Mesh
from fexframe.data.record import NEUTRAL
from fexframe.data.template import Template
from fexframe.errors import FexframeError, format_suggestion


def _convert_to_vector(values: object) -> Array:
    return np.asarray(values, np.float64)


@attrs.frozen(eq=False)
class Coefficients:
    """Equation 2's n, e and e', in millimetres along unit components. Omitted values are 0."""

    identity: Array = attrs.field(default=(), converter=_convert_to_vector)
    expression: Array = attrs.field(default=(), converter=_convert_to_vector)
    groupwise: Array = attrs.field(default=(), converter=_convert_to_vector)


@attrs.frozen(eq=False)
class MorphableModel:
    """A linear face model: the mean neutral shape plus identity and expression modes.

    Attributes:
        template: The topology of every shape.
        identity: The basis of the neutral shapes; its origin is their mean.
        expression: The basis of all residuals from neutral; its origin is zero.
        groupwise: The bases of each expression's residuals; `groups` names the expression.
        movements: Each expression's mean (n, 3) residual, in mm.
        notes: Caveats for users of the model, such as that its scans were synthetic.
    """

    template: Template
    identity: Basis
    expression: Basis
    groupwise: Basis
    movements: Mapping[str, Array]
    notes: tuple[str, ...] = ()

    @property
    def neutral(self) -> Array:
        """The (n, 3) mean neutral shape, in mm."""
        return self.identity.origin.reshape(-1, 3)

    @property
    def expressions(self) -> tuple[str, ...]:
        """The expression labels that `movement` accepts."""
        return tuple(self.movements)

    def movement(self, expression: str) -> Array:
        """Return the mean (n, 3) displacement from neutral for `expression`, in mm."""
        if expression not in self.movements:
            hint = format_suggestion(expression, self.movements)
            raise FexframeError(f"the model has no expression '{expression}'; {hint}")
        return self.movements[expression]

    def instance(self, coefficients: Coefficients) -> Array:
        """Return the (n, 3) shape of `coefficients`, in mm, by equation 2."""
        shape = self.identity.origin.copy()
        for name in attrs.fields_dict(Coefficients):
            basis, values = getattr(self, name), getattr(coefficients, name)
            if values.ndim != 1 or len(values) > len(basis):
                raise FexframeError(
                    f"'{name}' must be a list of up to {len(basis)} coefficients, "
                    f"got shape {values.shape}"
                )
            shape += values @ basis.components[: len(values)]
        return shape.reshape(-1, 3)

    def mesh(self, coefficients: Coefficients) -> Mesh:
        """Return the shape of `coefficients` as a mesh with the template's triangles."""
        return Mesh(self.instance(coefficients), self.template.triangles)

    def project(
        self,
        shape: Array,
        neutral: Array | None = None,
        supported: Array | None = None,
        noise: float = 0.5,
    ) -> Coefficients:
        """Return the identity and expression coefficients of `shape`.

        Args:
            shape: (n, 3), in mm, aligned with `self.neutral`.
            neutral: The subject's aligned neutral shape. With it, identity and expression are
                fitted separately by least squares; without it, together by `fit_jointly`.
            supported: An (n,) mask of the vertices to fit; by default all.
            noise: The standard deviation of each coordinate in the joint fit, in mm.
        """
        for name, points in (("shape", shape), ("neutral", neutral)):
            if points is not None and np.shape(points) != self.neutral.shape:
                raise FexframeError(
                    f"{name} must have {len(self.neutral)} vertices in an array of shape "
                    f"{self.neutral.shape}, got {np.shape(points)}"
                )
        mask = np.repeat(np.ones(len(shape), bool) if supported is None else supported, 3)
        identity, expression = (
            attrs.evolve(basis, origin=basis.origin[mask], components=basis.components[:, mask])
            for basis in (self.identity, self.expression)
        )
        if neutral is None:
            return Coefficients(*fit_jointly(identity, expression, shape.ravel()[mask], noise))
        residual = (shape - neutral).ravel()[mask]
        return Coefficients(identity.project(neutral.ravel()[mask]), expression.project(residual))

    def sample(self, random: np.random.Generator, expression: str = NEUTRAL) -> Coefficients:
        """Return the coefficients of an identity and an `expression`, sampled with `random`."""
        identity = random.normal(0, np.sqrt(self.identity.variances))
        if expression == NEUTRAL:
            return Coefficients(identity)
        mask = np.array([group == expression for group in self.groupwise.groups], bool)
        mean = self.groupwise.components[mask] @ self.movement(expression).ravel()
        # `variances` are second moments about neutral; zero-mean samples would invert expressions.
        covariance = np.diag(self.groupwise.variances[mask]) - np.outer(mean, mean)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        groupwise = np.zeros(len(mask))
        groupwise[mask] = mean + eigenvectors @ random.normal(0, np.sqrt(eigenvalues.clip(0)))
        return Coefficients(identity, groupwise=groupwise)

    def truncate(
        self,
        identity: int | None = None,
        expression: int | None = None,
        groupwise: int | None = None,
    ) -> Self:
        """Return a model with only the first `identity` and `expression` modes.

        `groupwise` is the mode count for each group. None keeps all modes of a basis.
        """
        mode_counts = {"identity": identity, "expression": expression, "groupwise": groupwise}
        bases = {}
        for name, mode_count in mode_counts.items():
            if mode_count is None:
                continue
            if mode_count < 0:
                raise FexframeError(f"the {name} mode count cannot be negative, got {mode_count}")
            basis = getattr(self, name)
            bases[name] = basis.select(compute_group_ranks(basis) < mode_count)
        return attrs.evolve(self, **bases)

    def compute_modes(self) -> dict[str, Array]:
        """Return each mode's (n, 3) displacement at one standard deviation, in mm.

        Keys are `identity_1`, `expression_1`, `group_<expression>_1` and so on. A group's modes
        point towards its expression.
        """
        modes = {}
        for basis_name in attrs.fields_dict(Coefficients):
            basis: Basis = getattr(self, basis_name)
            displacements = basis.components * np.sqrt(basis.variances)[:, None]
            ranks = compute_group_ranks(basis)
            for displacement, group, rank in zip(displacements, basis.groups, ranks, strict=True):
                prefix = f"group_{group}" if group else basis_name
                modes[f"{prefix}_{rank + 1}"] = displacement.reshape(-1, 3)
        return modes


def fit_jointly(
    identity: Basis, expression: Basis, rows: Array, noise: float
) -> tuple[Array, Array]:
    """Return the maximum a posteriori `identity` and `expression` coefficients of (..., d) `rows`.

    Each coefficient has a Gaussian prior with its component's variance. `noise` is the standard
    deviation of each coordinate.
    """
    components = np.concatenate([identity.components, expression.components])
    variances = np.concatenate([identity.variances, expression.variances])
    normal_matrix = components @ components.T + np.diag(noise**2 / variances)
    centred_rows = rows - identity.origin - expression.origin
    coefficients = centred_rows @ components.T @ np.linalg.inv(normal_matrix)
    return coefficients[..., : len(identity)], coefficients[..., len(identity) :]


def compute_group_ranks(basis: Basis) -> Array:
    """Return the (k,) zero-based index of each component of `basis` within its group."""
    groups = basis.groups
    return np.array([groups[:index].count(group) for index, group in enumerate(groups)], int)

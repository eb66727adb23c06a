"""Fits the FEx-MM to observations: equations 1 and 2 of paper A."""

from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.components.factory import create
from fexframe.components.validation import compute_validated_basis
from fexframe.data import Array, Basis, Template
from fexframe.data.model import MorphableModel
from fexframe.errors import ConfigError
from fexframe.kinds import Aligner, Decomposer
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.observations import Observation
from fexframe.shape_models.settings import ModelDecomposers

_IMPUTATION_COMPONENT_COUNT = 10
_IMPUTATION_ITERATION_COUNT = 8
_IMPUTATION_NOISE_MM = 1.0


@attrs.frozen(eq=False)
class ShapeMatrices:
    """The training data of a morphable model, in millimetres.

    Attributes:
        neutrals: (subjects, 3n) aligned neutral shapes.
        residuals: (scans, 3n) aligned expression shapes minus their subjects' neutral shapes.
        labels: The expression of each residual.
        subjects: The subject of each residual.
    """

    neutrals: Array
    residuals: Array
    labels: Sequence[str]
    subjects: Sequence[str]


def build_shape_matrices(
    aligner: Aligner,
    neutrals: Sequence[Observation],
    labelled_observations: Sequence[tuple[Observation, str]],
    template: Template,
) -> ShapeMatrices:
    """Return the matrices of equation 1, with unsupported vertices imputed from the other scans.

    `aligner` is fitted to `neutrals` on `template`, and applied to them and to the expression scans
    of `labelled_observations`.
    """
    aligner = fit_aligner(aligner, neutrals, template)
    observations = [observation for observation, _ in labelled_observations]

    def build_matrix(items: Sequence[Observation], *, is_residual: bool) -> Array:
        samples = align_observations(aligner, items, template, by_subject=is_residual)
        rows = np.array([sample.residual if is_residual else sample.shape for sample in samples])
        return _impute_missing_values(rows.reshape(-1, template.vertices.size), items)

    return ShapeMatrices(
        build_matrix(neutrals, is_residual=False),
        build_matrix(observations, is_residual=True),
        [label for _, label in labelled_observations],
        [observation.subject for observation in observations],
    )


def fit_morphable_model(
    matrices: ShapeMatrices,
    template: Template,
    decomposers: ModelDecomposers,
    notes: Sequence[str] = (),
) -> MorphableModel:
    """Return the model on `template` that `decomposers` fit to `matrices`. It stores `notes`."""
    neutrals, residuals, labels = matrices.neutrals, matrices.residuals, matrices.labels
    mean = neutrals.mean(0)
    identity = decompose_rows(decomposers.identity, neutrals - mean, [""] * len(neutrals))
    groupwise = decompose_rows(decomposers.groupwise, residuals, labels)
    expression = decompose_rows(decomposers.expression, residuals, labels)
    for name, basis in {"expression": expression, "groupwise": groupwise}.items():
        if basis.origin.any():
            raise ConfigError(f'model.{name} must use centre = "zero", got a non-zero origin')
    if "" in groupwise.groups:
        raise ConfigError(
            "model.groupwise must assign each mode to a label, as groupwise-pca does; "
            f"got {groupwise.groups.count('')} modes without one"
        )
    mean_residuals = {
        label: residuals[np.array(labels) == label].mean(0) for label in sorted(set(labels))
    }
    # Orient each group-wise mode along the mean residual of its label.
    signs = np.array(
        [
            -1 if component @ mean_residuals[label] < 0 else 1
            for component, label in zip(groupwise.components, groupwise.groups, strict=True)
        ]
    )
    return MorphableModel(
        template,
        attrs.evolve(identity, origin=identity.origin + mean),
        expression,
        attrs.evolve(groupwise, components=groupwise.components * signs[:, None]),
        {label: residual.reshape(-1, 3) for label, residual in mean_residuals.items()},
        tuple(notes),
    )


def decompose_rows(decomposer: Decomposer, rows: Array, labels: Sequence[str]) -> Basis:
    """Return `decomposer`'s basis of (m, d) `rows` with `labels`; empty if no row is non-zero."""
    dimension = rows.shape[1]
    if not rows.any():
        return Basis(np.zeros(dimension), np.empty((0, dimension)), np.empty(0), ())
    return compute_validated_basis(decomposer, rows, labels)


def _impute_missing_values(rows: Array, observations: Sequence[Observation]) -> Array:
    """Estimate the coordinates of unsupported vertices by regularised iterative PCA."""
    rows = rows.astype(np.float64)
    component_count = min(_IMPUTATION_COMPONENT_COUNT, len(rows) // 4)
    if not component_count or all(item.supported.all() for item in observations):
        return rows
    missing_masks = np.repeat(~np.array([item.supported for item in observations]), 3, axis=1)
    observed_counts = (~missing_masks).sum(0)
    missing_masks &= observed_counts > 0  # a vertex that no scan supports keeps its inpainted value
    observed_mean = np.where(missing_masks, 0, rows).sum(0) / np.maximum(observed_counts, 1)
    np.copyto(rows, observed_mean, where=missing_masks)
    pca = create("decomposer", "pca", components=component_count)
    for _ in range(_IMPUTATION_ITERATION_COUNT):
        mean = rows.mean(0)
        basis = decompose_rows(pca, (rows - mean).astype(np.float32), ())
        components = basis.components
        gram = components @ components.T + np.diag(_IMPUTATION_NOISE_MM**2 / basis.variances)
        for row, missing_mask in zip(rows, missing_masks, strict=True):
            missing_columns = components[:, missing_mask]
            coefficients = np.linalg.solve(
                gram - missing_columns @ missing_columns.T,
                components @ np.where(missing_mask, 0, row - mean),
            )
            row[missing_mask] = mean[missing_mask] + coefficients @ missing_columns
    return rows

"""Plots paper A's figures of the morphable model, for the study's scans."""

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy import stats

from fexframe.classification import extract_features, fit_descriptor
from fexframe.components import create
from fexframe.data import Array, Basis, Mesh, MorphableModel, Sample, compute_group_ranks
from fexframe.geometry import Camera, build_rotation_matrix, render_mesh, transfer_landmarks
from fexframe.io import load_template
from fexframe.report import COLOURS, Block, ReportImage, Section, create_figure, render_chart
from fexframe.shape_models import (
    ShapeMatrices,
    compute_compactness,
    compute_generalisation,
    compute_specificity,
    decompose_rows,
)
from fexframe_plugins.studies.expression.privacy import MIN_ANONYMOUS_SUBJECTS
from fexframe_plugins.studies.expression.settings import ExpressionSettings, Figures

_TILE_SIZE = (200, 250)
_TILE_COLUMN_COUNT = 6
_MAX_PLOTTED_CLASSES = 12
_SIGNIFICANCE_LEVEL = 0.01
_MARKERS = "o^sDv"


def build_model_sections(
    model: MorphableModel, matrices: ShapeMatrices, settings: ExpressionSettings
) -> list[Section]:
    """Return the report's sections on `model`, which was fitted to `matrices`."""
    model_blocks: list[Block] = [
        "This descriptive model is fitted to all scans. No accuracy above uses it.",
        *_build_mode_blocks(model, len(matrices.neutrals), settings.show_participants),
        _plot_compactness(matrices),
        _plot_generalisation_and_specificity(model, matrices),
    ]
    charts = [_plot_tsne(matrices), *_plot_correlations(model, matrices, settings.figures)]
    return [Section("Shape model", model_blocks), Section("Expressions and coefficients", charts)]


def _build_mode_blocks(
    model: MorphableModel, subject_count: int, show_participants: bool
) -> list[Block]:
    """Draw the modes on the mean face only if it is anonymous, or if `show_participants` is set."""
    is_anonymous = subject_count >= MIN_ANONYMOUS_SUBJECTS
    if is_anonymous or show_participants:
        chart = _draw_modes(model, model.neutral, ("identity", "expression"))
        return [attrs.evolve(chart, shows_participant=not is_anonymous)]
    explanation = (
        f"The mean face and identity modes of {subject_count} subjects resemble those subjects, so "
        "they are drawn only with show_participants = true."
    )
    # A custom template may itself be a participant's scan.
    if not np.array_equal(model.template.triangles, (head := load_template()).triangles):
        return [explanation]
    return [
        f"{explanation} The expression modes are drawn on the built-in head.",
        _draw_modes(model, head.vertices, ("expression",)),
    ]


def _draw_modes(
    model: MorphableModel, base_vertices: Array, basis_names: Sequence[str]
) -> ReportImage:
    """Draw figure 1: the leading modes of the bases in `basis_names`, added to `base_vertices`."""
    modes, tiles = model.compute_modes(), []
    for name, number, deviations in itertools.product(basis_names, (1, 2, 3), (-2, 2)):
        if (mode := modes.get(f"{name}_{number}")) is not None:
            tiles.append((f"{name} {number}, {deviations:+} SD", deviations * mode))
    for name in model.expressions[:_MAX_PLOTTED_CLASSES]:
        if (mode := modes.get(f"group_{name}_1")) is not None:
            tiles.append((f"{name} 1, +1 SD", mode))
    camera = Camera.facing(
        transfer_landmarks(model.template, base_vertices), _TILE_SIZE, build_rotation_matrix(yaw=15)
    )
    row_count = math.ceil(len(tiles) / _TILE_COLUMN_COUNT)
    with create_figure(1.5 * _TILE_COLUMN_COUNT, 2.05 * row_count) as figure:
        for index, (title, displacement) in enumerate(tiles, 1):
            axes = figure.add_subplot(row_count, _TILE_COLUMN_COUNT, index)
            mesh = Mesh(base_vertices + displacement, model.template.triangles)
            axes.imshow(render_mesh(mesh, camera), interpolation="none")
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
        names = " and ".join(basis_names)
        caption = f"The leading {names} modes, and the first mode of each expression."
        return render_chart(figure, "modes", caption)


def _plot_compactness(matrices: ShapeMatrices) -> ReportImage:
    """Plot figure 8."""
    labels, residuals, neutrals = np.array(matrices.labels), matrices.residuals, matrices.neutrals
    with create_figure(6.4, 3.4) as figure:
        axes = figure.subplots()
        for label in sorted(set(matrices.labels))[:_MAX_PLOTTED_CLASSES]:
            _plot_curve(axes, 100 * compute_compactness(residuals[labels == label]), label)
        _plot_curve(axes, 100 * compute_compactness(residuals), "all expressions", "k--")
        _plot_curve(axes, 100 * compute_compactness(neutrals - neutrals.mean(0)), "identity", "k:")
        axes.set(ylabel="variance explained, %")
        figure.legend(loc="outside right upper")
        return render_chart(figure, "compactness", "Compactness, about the mean neutral face.")


def _plot_generalisation_and_specificity(
    model: MorphableModel, matrices: ShapeMatrices
) -> ReportImage:
    neutral_ids = list(map(str, range(len(matrices.neutrals))))
    errors = {
        "identity": compute_generalisation(matrices.neutrals, neutral_ids, centre=True),
        "expression": compute_generalisation(matrices.residuals, matrices.subjects, centre=False),
    }
    with create_figure(7.5, 2.8) as figure:
        left_axes, right_axes = figure.subplots(1, 2)
        for label, values in errors.items():
            _plot_curve(left_axes, values, label, first_mode_count=0)
        _plot_curve(right_axes, compute_specificity(matrices.neutrals, model.identity))
        _plot_curve(right_axes, compute_specificity(matrices.residuals, model.expression))
        left_axes.set(title="Generalisation", ylabel="RMS distance, mm", ylim=0)
        right_axes.set(title="Specificity", ylim=0)
        left_axes.legend()
        caption = (
            "The PCA reconstruction error of held-out subjects, and the distance from the model's "
            "random samples to the nearest scan. Lower is better."
        )
        return render_chart(figure, "generalisation_specificity", caption)


def _plot_curve(
    axes: Axes, values: Array, label: str = "", style: str = "-", first_mode_count: int = 1
) -> None:
    axes.plot(np.arange(len(values)) + first_mode_count, values, style, label=label)
    axes.set_xlabel("modes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _plot_tsne(matrices: ShapeMatrices) -> ReportImage:
    """Plot figure 9."""
    from sklearn.manifold import TSNE

    basis = decompose_rows(create("decomposer", "pca", components=50), matrices.residuals, ())
    labels, classes = np.array(matrices.labels), sorted(set(matrices.labels))
    tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), max_iter=500, random_state=0)
    embedding = tsne.fit_transform(basis.project(matrices.residuals))
    with create_figure(6.4, 4.4) as figure:
        axes = figure.subplots()
        for index, label in enumerate(classes):
            points, colour = embedding[labels == label], COLOURS[index % len(COLOURS)]
            marker = _MARKERS[index // len(COLOURS) % len(_MARKERS)]
            axes.scatter(points[:, 0], points[:, 1], 10, colour, marker=marker, label=label)
            if len(points) > 2:
                variances, directions = np.linalg.eigh(np.cov(points.T))
                width, height = 2 * np.sqrt(variances.clip(0))
                angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
                axes.add_patch(
                    Ellipse(points.mean(0), width, height, angle=angle, color=colour, alpha=0.2)
                )
        axes.set(xticks=[], yticks=[])
        figure.legend(loc="outside right upper", ncols=1 + len(classes) // 20)
        caption = "A t-SNE embedding of the residuals. Ellipses are at one SD."
        return render_chart(figure, "tsne", caption)


def _plot_correlations(
    model: MorphableModel, matrices: ShapeMatrices, settings: Figures
) -> list[ReportImage]:
    """Plot figures 6 and 10."""
    residuals, labels, classes = matrices.residuals, matrices.labels, model.expressions
    groupwise_basis = decompose_rows(settings.groupwise, residuals, labels)
    global_basis = decompose_rows(settings.basis, residuals, labels)
    samples = [
        Sample(shape=model.neutral + residual.reshape(-1, 3), neutral=model.neutral)
        for residual in residuals
    ]
    elastic_net = create("descriptor", "elastic-net", basis=settings.groupwise)
    sparse_coefficients = extract_features(fit_descriptor(elastic_net, samples, labels), samples)
    tick_labels = _build_tick_labels(groupwise_basis)
    with create_figure(9, 4.6) as figure:
        fits = {
            "least squares": groupwise_basis.project(residuals),
            "elastic net": sparse_coefficients,
        }
        for axes, (title, coefficients) in zip(figure.subplots(1, 2), fits.items(), strict=True):
            correlations = _correlate_columns(coefficients, coefficients)
            mean_magnitude = np.abs(correlations[~np.eye(len(correlations), dtype=bool)]).mean()
            image = _plot_matrix(axes, correlations, len(labels), tick_labels, tick_labels)
            axes.set_title(f"{title}: mean |r| {mean_magnitude:.2f}")
        figure.colorbar(image, label="correlation", shrink=0.7)
        caption = "Correlations (p < 0.01) among the group-wise coefficients, for each estimator."
        charts = [render_chart(figure, "coefficient_correlations", caption)]
    one_hot_labels = (np.array(labels)[:, None] == np.array(classes)).astype(float)
    descriptors = {
        "FEx-D": (global_basis.project(residuals), _build_tick_labels(global_basis)),
        "FEx-D'": (sparse_coefficients, tick_labels),
    }
    with create_figure(7.5, min(2.4 + 0.36 * len(classes), 14)) as figure:
        for axes, title in zip(figure.subplots(2, 1), descriptors, strict=True):
            coefficients, column_labels = descriptors[title]
            correlations = _correlate_columns(one_hot_labels, coefficients)
            image = _plot_matrix(axes, correlations, len(labels), classes, column_labels)
            axes.set_title(title)
        figure.colorbar(image, ax=figure.axes, label="correlation", shrink=0.7)
        caption = "Correlations (p < 0.01) between each coefficient and each expression."
        return [*charts, render_chart(figure, "coefficients_against_labels", caption)]


def _build_tick_labels(basis: Basis) -> list[str]:
    """Label the first component of each group; number the components that have no group."""
    pairs = zip(basis.groups, compute_group_ranks(basis), strict=True)
    return [("" if rank else group) if group else str(rank + 1) for group, rank in pairs]


def _correlate_columns(first_matrix: Array, second_matrix: Array) -> Array:
    """Return Pearson's r for each column of `first_matrix` with each of `second_matrix`."""
    first_z_scores, second_z_scores = (
        (matrix - matrix.mean(0)) / matrix.std(0).clip(1e-12)
        for matrix in (first_matrix, second_matrix)
    )
    return np.asarray(first_z_scores.T @ second_z_scores / len(first_matrix))


def _plot_matrix(
    axes: Axes,
    correlations: Array,
    sample_count: int,
    row_labels: Sequence[str],
    column_labels: Sequence[str],
) -> AxesImage:
    """Plot `correlations`, with 0 for those that are not significant at `sample_count`."""
    degrees_of_freedom = max(sample_count - 2, 1)
    critical_t = stats.t.isf(_SIGNIFICANCE_LEVEL / 2, degrees_of_freedom)
    critical_r = critical_t / np.sqrt(degrees_of_freedom + critical_t**2)
    values = np.where(np.abs(correlations) < critical_r, 0, correlations)
    for axis, labels in ((axes.yaxis, row_labels), (axes.xaxis, column_labels)):
        axis.set_ticks([i for i, label in enumerate(labels) if label], list(filter(None, labels)))
    axes.tick_params("x", labelrotation=0 if column_labels[0].isdigit() else 45)
    return axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")

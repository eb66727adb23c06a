"""The report on principal components: score plots and a map of each leading component."""

import itertools
from collections.abc import Sequence

import numpy as np

from fexframe.data import Array
from fexframe.report import COLOURS, Block, ImageGrid, ReportImage, create_figure, render_chart
from fexframe.stats import average_by_index, compute_principal_components
from fexframe_plugins.studies.morphometrics.design import Design
from fexframe_plugins.studies.morphometrics.output import Output, format_number

_COMPONENT_COUNT = 10
_MAPPED_COMPONENT_COUNT = 3
# The components of fewer subjects approximate those subjects' faces.
_MIN_MAPPED_SUBJECT_COUNT = 10
_MARKERS = "os^Dv"


def add_components(output: Output, design: Design, columns: Sequence[str]) -> None:
    """Add the PCA of the observations of `design`, with a score plot for each of `columns`."""
    sample, title = output.sample, "Principal components"
    # A score is then the root mean square displacement of a vertex.
    score_unit = sample.unit_length / np.sqrt(sample.mask.sum())
    observations = average_by_index(sample.coordinates, design.observation_indices)
    components, fractions = compute_principal_components(observations, _COMPONENT_COUNT)
    if len(components) < 2:
        output.add_section(title, ["PCA needs at least 3 different observations."])
        return
    scores = np.tensordot(sample.coordinates, components, ((1, 2), (1, 2))) * score_unit
    means = average_by_index(scores, design.observation_indices)
    scores, means = scores - means.mean(0), means - means.mean(0)
    output.columns |= {f"pc{number}": column for number, column in enumerate(scores.T, 1)}
    deviations = means.std(0, ddof=1)
    rows = [
        [f"PC{number}", *(format_number(value, ".2f") for value in values)]
        for number, *values in zip(
            itertools.count(1), 100 * fractions, 100 * fractions.cumsum(), deviations
        )
    ]
    blocks: list[Block] = [
        _plot_scores(output, design, name, means, fractions) for name in columns or [""]
    ]
    if sample.settings.show_participants or len(set(design.subjects)) >= _MIN_MAPPED_SUBJECT_COUNT:
        images = []
        for index, component in enumerate(components[:_MAPPED_COMPONENT_COUNT]):
            vectors = component * deviations[index] * np.sqrt(sample.mask.sum())
            normal_components = output.project_on_normals(sample.expand_values(vectors))
            caption = f"PC{index + 1} at +1 standard deviation"
            images.append(
                output.draw_map(
                    f"pc{index + 1}", caption, normal_components, "Outward", signed=True
                )
            )
        blocks.append(ImageGrid(images))
    header = ["component", "variance, %", "cumulative, %", f"SD, {sample.length_unit}"]
    caption = "A score is the root mean square displacement of a vertex from the mean."
    output.add_section(
        title, [*blocks, output.build_table("principal components", header, rows, caption)]
    )


def _plot_scores(
    output: Output, design: Design, name: str, scores: Array, fractions: Array
) -> ReportImage:
    values = design.values.get(name, np.full(len(scores), ""))
    pairs = [(0, 1), (2, 3)][: len(fractions) // 2]
    is_paired = len(set(design.subjects)) < len(scores)
    with create_figure(4.4 * len(pairs) + 1, 3.8) as figure:
        for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
            points, handles = scores[:, pair], {}
            if is_paired:
                paths = [
                    [*points[design.subjects == s], [np.nan] * 2]
                    for s in np.unique(design.subjects)
                ]
                axes.plot(*np.concatenate(paths).T, color="#c8ccd2", linewidth=0.7, zorder=0)
            if values.dtype.kind == "f":
                collection = axes.scatter(*points.T, c=values, s=20)
            else:
                for index, level in enumerate(dict.fromkeys(values)):
                    handles[level] = axes.scatter(
                        *points[values == level].T,
                        s=20,
                        color=COLOURS[index % len(COLOURS)],
                        marker=_MARKERS[index % len(_MARKERS)],
                        alpha=0.8,
                    )
            unit = output.sample.length_unit
            x_label, y_label = (f"PC{i + 1} ({fractions[i]:.0%}), {unit}" for i in pair)
            axes.set(xlabel=x_label, ylabel=y_label)
            axes.set_aspect("equal", "datalim")
        if not handles:
            figure.colorbar(collection, label=name)
        elif name:
            figure.legend(handles.values(), handles, title=name, loc="outside right upper")
        caption = "Each point is an observation." + " Lines join those of one subject." * is_paired
        return render_chart(figure, output.allocate_name(f"pca {name}"), caption)

"""Builds the sections of the recognition study's report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fexframe.recognition import PreprocessedSample, get_texture_renderer
from fexframe.report import (
    COLOURS,
    Block,
    Number,
    ReportImage,
    Section,
    Table,
    create_figure,
    render_chart,
)
from fexframe.stats import Comparison, ScoreMatrix
from fexframe.studies import Scoreboard
from fexframe_plugins.studies.recognition.comparisons import BreakdownRow
from fexframe_plugins.studies.recognition.results import ORIGINAL, SIMULATED, RecognitionResult

_QUALITY_LABELS = {"lbp_chi_square": "2D: LBP chi-square", "icp_mm": "3D: ICP error, mm"}
_MAX_PORTRAIT_ROWS, _MAX_PORTRAIT_COLUMNS = 6, 16
_MAX_CMC_RANK = 20


def build_result_sections(
    results: Sequence[RecognitionResult],
    scoreboard: Scoreboard,
    comparisons: Sequence[Comparison],
    breakdown: Sequence[BreakdownRow],
) -> list[Section]:
    """Return the non-empty sections on `results` and their statistics."""
    sections = [
        Section("Results", [_build_summary_table(results, scoreboard)]),
        Section("Paired differences", scoreboard.build_comparison_tables(comparisons)),
        Section("Curves", [_plot_roc(results), _plot_cmc(results)]),
        Section("Breakdown", _build_breakdown_tables(breakdown, scoreboard)),
        Section("Model quality and gain", _build_quality_blocks(results)),
    ]
    return [section for section in sections if section.blocks]


def build_portrait_sections(
    gallery: Sequence[PreprocessedSample], probes: Sequence[PreprocessedSample]
) -> list[Section]:
    """Return a section with a few subjects' portraits, for checking the alignment."""
    rows, renderer = [], get_texture_renderer()
    probes_by_subject = {probe.source.subject_key: probe for probe in probes}
    for enrolled in gallery[:_MAX_PORTRAIT_ROWS]:
        if probe := probes_by_subject.get(enrolled.source.subject_key):
            samples = [probe.original, enrolled.original, *enrolled.simulated]
            samples = samples[:_MAX_PORTRAIT_COLUMNS]
            if all(renderer in sample.pictures for sample in samples):
                rows.append(np.hstack([sample.pictures[renderer] for sample in samples]))
    if not rows:
        return []
    montage = np.ones((len(rows), len(rows[0]), max(row.shape[1] for row in rows), 3))
    for index, row in enumerate(rows):
        montage[index, :, : row.shape[1]] = row
    caption = "In each row: a probe, the enrolled image, then any simulated images."
    image = ReportImage.from_array(np.vstack(list(montage)), caption, shows_participant=True)
    return [Section("Portraits", [image])]


def _build_summary_table(results: Sequence[RecognitionResult], scoreboard: Scoreboard) -> Table:
    columns: dict[str, dict[str, object]] = defaultdict(dict)
    for result in results:
        for gallery, matrix in result.matrices.items():
            cells = {
                "CPU s, preprocessing": Number(result.cpu_times[gallery].preprocessing, ".2f"),
                "CPU s, scoring": Number(result.cpu_times[gallery].scoring, ".2f"),
                "subjects": matrix.scores.shape[1],
                "probes": matrix.scores.shape[0],
                "unscored": int(np.isnan(matrix.genuine_scores).sum()),
                "false-accept rate, %": Number(100 * matrix.far, "g"),
            }
            for heading, cell in cells.items():
                columns[heading][result.format_label(gallery)] = cell
    caption = (
        "A subject's score is the maximum over their images. Preprocessing is matching, simulation "
        "and rendering, and counts in full for each variant that shares it; scoring is fitting, "
        "feature extraction and classification. Cached work keeps its original time."
    )
    return scoreboard.build_summary_table(columns, caption)


def _iterate_curves(
    results: Sequence[RecognitionResult],
) -> Iterator[tuple[ScoreMatrix, dict[str, Any]]]:
    """Yield each score matrix of `results` with its line style."""
    for index, result in enumerate(result for result in results if result.matrices):
        for gallery, matrix in result.matrices.items():
            style = {
                "label": result.format_label(gallery),
                "linestyle": "--" if gallery == ORIGINAL else "-",
                "color": COLOURS[index % len(COLOURS)],
            }
            yield matrix, style


def _plot_roc(results: Sequence[RecognitionResult]) -> ReportImage:
    with create_figure(8.5, 4) as figure:
        axes = figure.subplots()
        for matrix, style in _iterate_curves(results):
            rates = np.geomspace(1 / max(len(matrix.impostor_scores), 2), 1, 200)
            axes.step(100 * rates, 100 * matrix.compute_roc(rates), where="post", **style)
        axes.set(xscale="log", xlabel="false-accept rate, %", ylabel="verification rate, %")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        figure.legend(loc="outside right upper")
        return render_chart(figure, "roc", "ROC curves, down to one false accept.")


def _plot_cmc(results: Sequence[RecognitionResult]) -> ReportImage:
    with create_figure(8.5, 4) as figure:
        axes = figure.subplots()
        for matrix, style in _iterate_curves(results):
            rates = matrix.compute_cmc()[:_MAX_CMC_RANK]
            axes.plot(np.arange(1, len(rates) + 1), 100 * rates, **style)
        axes.set(xlabel="rank", ylabel="identification rate, %")
        axes.locator_params("x", integer=True)
        figure.legend(loc="outside right upper")
        return render_chart(figure, "cmc", "CMC curves. The true subject ranks last among ties.")


def _build_breakdown_tables(
    breakdown: Sequence[BreakdownRow], scoreboard: Scoreboard
) -> list[Block]:
    tables: list[Block] = []
    names = list(scoreboard.estimates)
    for column in dict.fromkeys(row.column for row in breakdown):
        rows = sorted((row for row in breakdown if row.column == column), key=lambda row: row.value)
        if len({row.value for row in rows}) > 1:
            header = [column, "variant", "probes", *map(scoreboard.format_heading, names)]
            cells = [
                [
                    *(row.value, row.variant, row.probe_count),
                    *map(scoreboard.format_cell, names, row.estimates, strict=True),
                ]
                for row in rows
            ]
            caption = f"By {column}. Each row has its own thresholds, from fewer impostor pairs."
            tables.append(Table(header, cells, caption, f"breakdown_by_{column}"))
    return tables


def _build_quality_blocks(results: Sequence[RecognitionResult]) -> list[Block]:
    if not (results := [result for result in results if SIMULATED in result.matrices]):
        return []
    rows = [
        [result.label, len(result.gains)]
        + [Number(result.correlate_gains(measure), "+.2f") for measure in _QUALITY_LABELS]
        for result in results
    ]
    header = ["variant", "subjects", *(f"r, {label}" for label in _QUALITY_LABELS.values())]
    caption = (
        "Pearson's r between a head's distance from its scan and that subject's gain in rank-1. "
        "Subjects at 100% in both galleries are omitted; r requires three, with different gains."
    )
    table = Table(header, rows, caption, "quality_gain_correlations")
    return [table, _plot_gains(results)] if any(result.gains for result in results) else [table]


def _plot_gains(results: Sequence[RecognitionResult]) -> ReportImage:
    with create_figure(8.5, 3.5) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, (measure, label) in zip(panels, _QUALITY_LABELS.items(), strict=True):
            for result in results:
                distances, gains = result.collect_gains(measure)
                axes.plot(distances, 100 * gains, "o", alpha=0.6, label=result.label)
            axes.set(xlabel=label)
        panels[0].set(ylabel="gain in rank-1, percentage points")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
        return render_chart(figure, "quality", "Each point is one subject.")

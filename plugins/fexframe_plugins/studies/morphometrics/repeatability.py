"""The report on repeat scans."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fexframe.errors import FexframeError
from fexframe.report import (
    COLOURS,
    Block,
    ImageGrid,
    Number,
    ReportImage,
    create_figure,
    render_chart,
)
from fexframe.stats import Repeatability, compute_repeatability, sum_point_squares
from fexframe_plugins.studies.morphometrics.measurements import Series
from fexframe_plugins.studies.morphometrics.output import Output, format_number

_PLOT_COLUMN_COUNT = 3
_MAX_PLOT_COUNT = 6


def add_repeatability(output: Output, series: Mapping[str, Series]) -> None:
    """Add the repeatability of the whole response, and of each of `series`."""
    sample, settings = output.sample, output.sample.settings
    groups = [group for group in sample.group_repeats(prefer_repeated=True) if len(group) > 1]
    try:
        response_repeatability = compute_repeatability(
            [sample.coordinates[group] for group in groups]
        )
    except FexframeError as error:
        output.add_result(f"icc_{settings.response}", np.nan)
        hint = "Repeat scans share a subject, expression and visit; see visits_are_repeats."
        output.add_section("Repeatability", [f"Repeatability was not analysed: {error}. {hint}"])
        return
    squared_sums, scan_errors = np.zeros(sample.mask.sum()), np.full(len(sample.indices), np.nan)
    for group in groups:
        deviations = (
            sample.coordinates[group] - sample.coordinates[group].mean(0)
        ) * sample.unit_length
        group_squares = sum_point_squares(deviations)
        squared_sums += group_squares
        scan_errors[group] = np.sqrt(group_squares.mean() / (len(group) - 1))
    variances = squared_sums / sum(len(group) - 1 for group in groups)
    technical_error = float(np.sqrt(variances.mean()))
    output.add_result(f"icc_{settings.response}", response_repeatability.icc.value)
    if sample.has_millimetres:
        output.add_result(f"technical_error_mm_{settings.response}", technical_error)
        output.columns["repeat_error_mm"] = scan_errors
    numbers = format_number(response_repeatability.icc.value, ".3f"), format_number(technical_error)
    rows = [[settings.response, sample.length_unit, len(groups), *numbers, None, None, None, ""]]
    results = {}
    for name, item in series.items():
        try:
            result = results[name] = compute_repeatability([item.values[group] for group in groups])
        except FexframeError as failure:
            reason = item.reason if np.isnan(item.values).all() else str(failure)
            rows.append([name, item.unit, *[None] * 6, reason])
            continue
        icc = Number(result.icc.value, ".3f", result.icc.low, result.icc.high)
        cells = map(format_number, (result.technical_error, result.bias, *result.agreement_limits))
        rows.append([name, item.unit, result.subject_count, icc, *cells, ""])
    header = ["measurement", "unit", "subjects", "ICC", "technical error", "bias", "lower limit"]
    caption = (
        "ICC(1,1) with its 95% interval. The technical error is the standard deviation within a "
        f"subject; for {settings.response}, of one vertex. The bias and the 95% limits of "
        "agreement are of the second scan minus the first, in the order of their ids."
    )
    values = sample.expand_values(np.sqrt(variances))
    blocks: list[Block] = [
        output.build_table(
            "repeatability", [*header, "upper limit", "blank because"], rows, caption
        ),
        ImageGrid([output.draw_map("technical error", "Technical error", values, "SD")]),
    ]
    if results:
        blocks.append(_plot_agreement(output, series, results, groups))
    if settings.strategy == "two-step":
        blocks.append(
            "A raw repeat scan is matched through the subject's first neutral scan. For the error "
            'of independent matches, set strategy = "one-step".'
        )
    output.add_section("Repeatability", blocks)


def _plot_agreement(
    output: Output,
    series: Mapping[str, Series],
    results: Mapping[str, Repeatability],
    groups: Sequence[Sequence[int]],
) -> ReportImage:
    first_name, *other_names = results
    names = [first_name, *sorted(other_names, key=lambda n: results[n].icc.value)][:_MAX_PLOT_COUNT]
    row_count = math.ceil(len(names) / _PLOT_COLUMN_COUNT)
    with create_figure(9.6, 2.7 * row_count) as figure:
        for number, name in enumerate(names, 1):
            values, unit = series[name].values, series[name].unit
            repeats = (values[group][np.isfinite(values[group])] for group in groups)
            first, second = np.array([items[:2] for items in repeats if len(items) > 1]).T
            axes = figure.add_subplot(row_count, _PLOT_COLUMN_COUNT, number)
            axes.scatter((first + second) / 2, second - first, s=14)
            axes.axhline(results[name].bias, color=COLOURS[1], linewidth=1)
            for limit in results[name].agreement_limits:
                axes.axhline(limit, color=COLOURS[1], linewidth=1, linestyle="--")
            axes.set(title=name, xlabel=f"mean, {unit}", ylabel=f"difference, {unit}")
        caption = f"Bland-Altman plots of {first_name} and of the measurements with the lowest ICC."
        return render_chart(figure, output.allocate_name("bland altman"), caption)

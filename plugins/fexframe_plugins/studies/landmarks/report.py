"""Builds the landmark study's tables and images."""

from collections.abc import Mapping, Sequence

import numpy as np

from fexframe.cache import Cache, make_cache_key
from fexframe.data import LANDMARKS, Array
from fexframe.matching import IMAGES_OMITTED
from fexframe.report import (
    Block,
    ImageGrid,
    Number,
    ReportImage,
    Section,
    Table,
    create_figure,
    render_chart,
)
from fexframe.studies import get_or_render
from fexframe_plugins.studies.landmarks.detections import Detection

_MAX_WORST_SCAN_COUNT = 16
_SUCCESS_THRESHOLDS = (0.1, 0.05)


def build_error_sections(
    detections: Mapping[str, Sequence[Detection]], cache: Cache
) -> list[Section]:
    """Return the sections on the errors of each variant's `detections`. `cache` holds the chart."""
    errors = [
        (label, np.sort([error for item in items for error in item.relative_errors.values()]))
        for label, items in detections.items()
    ]
    key = make_cache_key("landmark errors", errors)
    chart = get_or_render(cache, key, lambda: _plot_distributions(errors))
    return [
        Section("Error distribution", [chart]),
        Section("Success rate by landmark", [_build_success_table(detections)]),
    ]


def _build_success_table(detections: Mapping[str, Sequence[Detection]]) -> Table:
    """Return paper B's table III."""
    rows = []
    for name in LANDMARKS:
        cells = []
        for items in detections.values():
            errors = np.array([item.relative_errors[name] for item in items if name in item.errors])
            cells += [
                Number(100 * float(np.mean(errors <= threshold)), ".1f") if errors.size else None
                for threshold in _SUCCESS_THRESHOLDS
            ]
        if any(cells):
            rows.append([name, *cells])
    headings = (
        f"{label}, within {threshold:.0%}"
        for label in detections
        for threshold in _SUCCESS_THRESHOLDS
    )
    caption = "The percentage of scans with an error within 10% and 5% of the pupil distance."
    return Table(["landmark", *headings], rows, caption, "landmark_success_rates")


def _plot_distributions(sorted_errors: Sequence[tuple[str, Array]]) -> ReportImage:
    thresholds = np.linspace(0, 0.2, 101)
    with create_figure() as figure:
        axes = figure.subplots()
        for label, errors in sorted_errors:
            fractions = np.searchsorted(errors, thresholds, side="right") / len(errors)
            axes.plot(100 * thresholds, fractions, label=label)
        axes.set(xlabel="error, % of the pupil distance", ylabel="fraction of landmarks")
        axes.set_ylim(0, 1.02)
        axes.legend()
        return render_chart(figure, "landmark_errors", "The cumulative error distribution.")


def build_worst_scan_blocks(
    detections: Sequence[Detection], *, show_participants: bool
) -> list[Block]:
    """Return the `detections` with the largest errors, as images if `show_participants`."""
    ranked_detections = sorted(
        detections, key=lambda item: (-max(item.errors.values()), item.record.id)
    )
    rows: list[list[object]] = []
    images = []
    for detection in [item for item in ranked_detections if item.thumbnail][:_MAX_WORST_SCAN_COUNT]:
        scan_id, reason = detection.record.id, detection.reason
        name, error = max(detection.errors.items(), key=lambda pair: pair[1])
        cells = [None, None] if reason else [name, Number(error, ".1f")]
        rows.append([scan_id, *cells, reason])
        caption = f"{scan_id}: {reason or f'{name}, {error:.1f} mm'}"
        images.append(ReportImage(detection.thumbnail, ".jpg", caption, shows_participant=True))
    if not show_participants:
        return [IMAGES_OMITTED, Table(["id", "landmark", "maximum error, mm", "failure"], rows)]
    legend = "Green rings are the reference landmarks, and magenta dots the detected ones."
    return [legend, ImageGrid(images)]

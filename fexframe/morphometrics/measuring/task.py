"""The task that measures one subject in a worker process."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from fexframe.data import Template
from fexframe.digests import digest
from fexframe.errors import format_error
from fexframe.io.visits import get_visit
from fexframe.kinds import Measurement
from fexframe.morphometrics.loading import build_label_row
from fexframe.morphometrics.matched_scans import MatchedScan
from fexframe.morphometrics.measuring.faces import FIRST_VISIT_REASON, FaceBuilder
from fexframe.morphometrics.measuring.reference import Norms
from fexframe.morphometrics.measuring.results import Cells, ScanResult
from fexframe.morphometrics.measuring.subject_page import render_subject_page
from fexframe.morphometrics.measuring.validation import (
    compute_validated_measurement,
    compute_validated_summary,
)
from fexframe.morphometrics.point_sets import PointSet
from fexframe.morphometrics.quantities import MeasuredFace, Quantity, VertexMap
from fexframe.morphometrics.subject_alignment import align_subject
from fexframe.morphometrics.vertex_maps import ColourScale, render_vertex_map
from fexframe.report.page import ReportImage
from fexframe.workers.cached_map import CacheEntry

_UNKNOWN_UNIT_REASON = "the unit of the scan is unknown"


@attrs.frozen(eq=False)
class MeasureMethod:
    """The part of a task that all subjects share. Most fields are those of `MeasureSettings`.

    Attributes:
        has_visits: Some subject has two visits.
        renders: Render the maps and the page. A reference group needs neither.
    """

    template: Template
    point_set: PointSet
    measurements: Sequence[Measurement]
    scales: Mapping[str, float]
    baseline: str | None = None
    has_visits: bool = False
    renders: bool = True


@attrs.frozen(eq=False)
class SubjectTask:
    """Measures one subject's `matches`, with the `norms` of each if there is a reference group.

    `failures` has the reason for each of their other scans, by id.
    """

    method: MeasureMethod
    matches: Sequence[MatchedScan]
    failures: Mapping[str, str]
    norms: Sequence[Norms]

    def compute_digest(self) -> str:
        """Return a hash of all fields but `method`."""
        scans = [
            [build_label_row(m.record, m.status, m.warning, m.unit), m.vertices, m.valid]
            for m in self.matches
        ]
        norms = [[item.names, item.statistics, item.min_size] for item in self.norms]
        return digest(scans, dict(self.failures), norms)

    def run(self) -> CacheEntry:
        method = self.method
        scans = align_subject(self.matches, method.template)
        builder = FaceBuilder(
            scans, method.template, method.point_set, method.baseline, method.has_visits
        )
        results, entries, baseline_indices = list(map(ScanResult, self.matches)), [], []
        for index, result in enumerate(results):
            face, baseline_index = builder.build_face(index)
            self._measure_face(face, result)
            entries.append(self._render_maps(face, result))
            baseline_indices.append(baseline_index)
        self._summarise_visits(results)
        for index, (result, entry) in enumerate(zip(results, entries, strict=True)):
            if (baseline_index := baseline_indices[index]) is not None:
                _subtract_baseline(result, results[baseline_index])
                assert result.changes
                entry["changes"] = {"baseline_id": result.baseline_id, **result.changes.to_row()}
            if self.norms:
                result.z_scores = self.norms[index].compute_z_scores(
                    result.list_numeric_quantities()
                )
                entry["z_scores"] = result.z_scores.to_row()
            entry["measurements"] = Cells.from_quantities(result.quantities).to_row()
            entry["errors"] = result.errors
        if not method.renders:
            return {"scans": entries}
        return {"scans": entries, **render_subject_page(results, self.failures)}

    def _measure_face(self, face: MeasuredFace, result: ScanResult) -> None:
        unit_reason = "" if result.match.unit.millimetres else _UNKNOWN_UNIT_REASON
        for measurement in self.method.measurements:
            title = get_title(measurement)
            try:
                quantities, maps = compute_validated_measurement(measurement, face, unit_reason)
            except Exception as error:  # the values of the other plugins remain valid
                result.errors.append(f"{title}: {format_error(error)}")
            else:
                _add_quantities(result, quantities, title)
                result.maps += maps

    def _summarise_visits(self, results: Sequence[ScanResult]) -> None:
        results_by_visit = defaultdict(list)
        for result in results:
            results_by_visit[get_visit(result.match.record)].append(result)
        for group in results_by_visit.values():
            rows = [dict(result.quantities) for result in group if not result.errors]
            for measurement in self.method.measurements if rows else ():
                quantities = compute_validated_summary(measurement, rows)
                for result in group:
                    _add_quantities(result, quantities, "")

    def _render_maps(self, face: MeasuredFace, result: ScanResult) -> dict[str, Any]:
        """Add the images to `result`, and return the content of its PLY files."""
        if not self.method.renders:
            return {}
        record, maps = result.match.record, {}
        for item in result.maps:
            scale = self._build_scale(item)
            image = render_vertex_map(face.vertices, face.template, item.values, scale)
            caption = f"{record.expression.replace('_', ' ').capitalize()} ({record.id})"
            result.images.append(ReportImage.from_array(image, caption, shows_participant=True))
            maps[item.name] = [np.float32(item.values), scale.limit, scale.signed]
        return {"vertices": face.vertices.astype(np.float32), "maps": maps}

    def _build_scale(self, item: VertexMap) -> ColourScale:
        label = f"{item.name.replace('_', ' ').capitalize()} (mm)"
        return ColourScale(self.method.scales.get(item.name, item.limit_mm), item.signed, label)


def get_title(measurement: Measurement) -> str:
    return str(getattr(measurement, "title", None) or type(measurement).__name__)


def _add_quantities(result: ScanResult, quantities: Sequence[Quantity], title: str) -> None:
    for quantity in quantities:
        result.quantities[quantity.name], result.titles[quantity.name] = quantity, title


def _subtract_baseline(result: ScanResult, baseline: ScanResult) -> None:
    result.baseline_id, result.changes = baseline.match.record.id, Cells()
    for quantity in result.list_numeric_quantities():
        baseline_quantity = baseline.quantities.get(quantity.name)
        if baseline_quantity is None or (
            baseline_quantity.is_blank and baseline_quantity.reason == FIRST_VISIT_REASON
        ):
            continue  # it is itself a change
        if quantity.is_blank:
            result.changes.set_blank(quantity.name, quantity.reason)
        elif baseline_quantity.is_blank:
            result.changes.set_blank(quantity.name, f"at the baseline, {baseline_quantity.reason}")
        else:
            result.changes.values[quantity.name] = float(quantity.value) - float(
                baseline_quantity.value
            )

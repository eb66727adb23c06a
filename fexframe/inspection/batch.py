"""Inspects every scan of a dataset on the workers."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fexframe.data import Record
from fexframe.errors import Failure
from fexframe.inspection.report import FILE_NAMES, build_report_files
from fexframe.inspection.results import InspectionResult
from fexframe.inspection.scan_summary import ScanSummary, summarise_scan
from fexframe.io.legacy_outputs import adopt_inspection
from fexframe.io.outputs import OutputDirectory
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.settings import MatchSettings
from fexframe.workers import CRASH_REASON, Runtime


def inspect_scans(
    scans: Scans,
    out: str | Path | None = None,
    *,
    pictures: int = 48,
    dataset: Mapping[str, object] | None = None,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> InspectionResult:
    """Return a summary and the problems of each scan.

    Args:
        scans: A scan, directory, database or manifest; a dataset; or records.
        out: A directory for `report.html`, `figures/contact_sheet.png` and `inspection.csv`.
        pictures: The number of evenly spaced scans in which the face is located and rendered.
        dataset: Options of the `scans` dataset, such as `{"landmarks": "points.csv"}`.
        force: Replace files in `out` that were edited, or that fexframe did not write.
        runtime: The workers and progress callback.
        **options: Those of `match`; `landmarker`, `preprocessors` and `unit` apply.
    """
    options["dataset"] = dataset or {}
    records, settings = resolve_inputs(scans, options, MatchSettings)
    runtime = runtime or Runtime()
    if out is None:
        return _inspect_records(records, settings, pictures, runtime)
    with OutputDirectory(
        out, "inspect", list_input_files(scans, records, options), force
    ) as output:
        adopt_inspection(output, {tag for record in records for tag in record.tags})
        output.check_files(FILE_NAMES)
        inspection = _inspect_records(records, settings, pictures, runtime)
        output.write_files(build_report_files(inspection))
        output.remove_stale_files()
    return inspection


def _inspect_records(
    records: Sequence[Record], settings: MatchSettings, image_count: int, runtime: Runtime
) -> InspectionResult:
    positions = np.linspace(0, len(records) - 1, max(0, min(image_count, len(records))))
    rendered_indices = set(map(round, positions))
    tasks = [(record, index in rendered_indices) for index, record in enumerate(records)]
    summaries = runtime.map(
        functools.partial(summarise_scan, settings),
        tasks,
        "Inspecting",
        on_crash=lambda task: ScanSummary(task[0], failure=Failure(CRASH_REASON)),
    )
    return InspectionResult(list(summaries))

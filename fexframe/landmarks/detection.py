"""Detects the 17 standard landmarks on a batch of scans."""

from pathlib import Path
from typing import Any

import attrs

from fexframe.data import LANDMARKS, Landmarks
from fexframe.errors import Failure, FexframeError
from fexframe.io.outputs import OutputFile
from fexframe.io.specimens import list_sidecar_names
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.landmark_cache import LandmarkTask, build_landmark_tasks
from fexframe.matching.settings import MatchSettings
from fexframe.morphometrics.point_export import write_scan_landmarks
from fexframe.workers import Runtime
from fexframe.workers.cached_map import map_cached


@attrs.frozen
class LandmarkResult:
    """By scan id: the `landmarks` in the scan's own frame and unit, or the reason in `failures`."""

    landmarks: dict[str, Landmarks]
    failures: dict[str, str]


def find_landmarks(
    scans: Scans,
    out: str | Path | None = None,
    *,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> LandmarkResult:
    """Return the landmarks that the landmarker detects. Supplied landmarks are ignored.

    Args:
        scans: A scan, directory, database or manifest; a dataset; or records.
        out: A .csv or .tps file to write.
        force: Replace `out` even if it was edited or not written by fexframe.
        runtime: The workers, cache and progress callback.
        **options: Those of `match`; `landmarker`, `preprocessors` and `unit` apply.
    """
    records, settings = resolve_inputs(scans, options, MatchSettings)
    output = None
    if out is not None:
        out = Path(out)
        if out.suffix.lower() not in (".csv", ".tps"):
            raise FexframeError(f"out must be a .csv or .tps file, not {out}")
        output = OutputFile(
            out, list_input_files(scans, records, options), force, list_sidecar_names(out)
        )
    runtime = runtime or Runtime()
    tasks, failures = build_landmark_tasks(records, settings, runtime.cache)
    keys = [task.landmarker.key for task in tasks]
    result = LandmarkResult({}, {failure.record.id: failure.reason for failure in failures})
    entries = map_cached(runtime, LandmarkTask.run, tasks, keys, "Landmarks")
    for task, entry in zip(tasks, entries, strict=True):
        if isinstance(entry, Failure):
            result.failures[task.record.id] = entry.reason
        else:
            result.landmarks[task.record.id] = dict(zip(LANDMARKS, entry["points"], strict=True))
    if output and result.landmarks:
        write_scan_landmarks(output, records, result.landmarks, settings.unit)
    return result

"""`transfer_points`: any landmarks on every scan, through the dense match."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import Landmarks, Record
from fexframe.errors import ConfigError
from fexframe.io.names import get_stem, get_suffix, sanitise_file_name
from fexframe.io.outputs import OutputFile
from fexframe.io.slicer import SLICER_SUFFIXES, encode_markups
from fexframe.io.specimens import POINT_COLUMNS, encode_shapes, list_sidecar_names
from fexframe.io.tables import encode_table
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.settings import MatchSettings
from fexframe.morphometrics.loading import build_label_row
from fexframe.morphometrics.matched_scans import iterate_subjects
from fexframe.morphometrics.point_sets import POINT_SET_NAMES, build_standard_points
from fexframe.morphometrics.point_sets.placement import place_points
from fexframe.workers import Runtime

_INTERPOLATED_COLUMN = "interpolated"


@attrs.frozen
class TransferredPoints:
    """The result of `transfer_points`. Each mapping is by scan id.

    Attributes:
        landmarks: The points by name, in the scan's own frame and unit. A point that the template
            does not cover is NaN.
        interpolated: The names of the points that lie where the scan has no data.
        warnings: The reason of each suspect match.
        failures: The reason for each scan that has no points.
        path: The file that was written, or the directory of the Slicer files; or None.
    """

    landmarks: dict[str, Landmarks] = attrs.Factory(dict)
    interpolated: dict[str, list[str]] = attrs.Factory(dict)
    warnings: dict[str, str] = attrs.Factory(dict)
    failures: dict[str, str] = attrs.Factory(dict)
    path: Path | None = None


def transfer_points(
    scans: Scans,
    out: str | Path | None = None,
    *,
    points: str | Path = "ibug68",
    placed_on: str | None = None,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> TransferredPoints:
    """Return named points on each scan, transferred through its dense match.

    Args:
        scans: A directory that `match` wrote, or any input of `match`.
        out: A .csv, .tps, .mrk.json or .fcsv file. A Slicer file holds one face, so several scans
            get one each, in the directory that `out` names without its suffix. With no suffix,
            `out` is a directory for .mrk.json files.
        points: "ibug68", "farkas", or a landmark file of points on the template or on one scan.
        placed_on: The id of that scan. By default, the file's id or stem if a scan has it.
        force: Replace files that were edited or that fexframe did not write.
        runtime: The workers, cache and progress callback.
        options: Those of `match`.
    """
    is_standard = str(points) in POINT_SET_NAMES
    if not is_standard and not Path(points).is_file():
        raise ConfigError(f"points must be ibug68, farkas or a landmark file, not '{points}'")
    if is_standard and placed_on:
        raise ConfigError(f"placed_on requires points to be a landmark file, not '{points}'")
    records, settings = resolve_inputs(scans, options, MatchSettings)
    plan, runtime = MatchPlan(records, settings), runtime or Runtime()
    inputs = [*list_input_files(scans, records, options), Path(points)]
    output = None if out is None else _open_output(Path(out), records, inputs, force)
    if is_standard:
        point_set = build_standard_points(plan.template).select(POINT_SET_NAMES[str(points)])
    else:
        point_set = place_points(Path(points), placed_on, plan, runtime)
    result, columns, names = TransferredPoints(), {}, point_set.names
    for matches, failures in iterate_subjects(plan, runtime):
        result.failures.update({failure.record.id: failure.reason for failure in failures})
        for match in matches:
            key, support = match.record.id, point_set.interpolate(match.valid)
            result.landmarks[key] = dict(
                zip(names, point_set.interpolate(match.vertices), strict=True)
            )
            result.interpolated[key] = [n for n, s in zip(names, support, strict=True) if s < 0.5]
            if match.warning:
                result.warnings[key] = match.warning
            columns[key] = build_label_row(
                match.record,
                match.status,
                match.warning,
                match.unit,
                [*POINT_COLUMNS, _INTERPOLATED_COLUMN],
            )
            del columns[key]["id"]
    if not output or not result.landmarks:
        return result
    if (suffix := get_suffix(output.path)) not in SLICER_SUFFIXES:
        output.write_files(_encode_table(output.path, result, columns))
        return attrs.evolve(result, path=output.path)
    is_directory = output.path != Path(out or "")
    for key, face in result.landmarks.items():
        name = _get_slicer_name(key, suffix) if is_directory else output.path.name
        output.write_files({name: encode_markups(face, result.interpolated[key], suffix)})
    return attrs.evolve(result, path=output.directory if is_directory else output.path)


def _get_slicer_name(scan_id: str, suffix: str) -> str:
    return sanitise_file_name(scan_id) + suffix


def _open_output(
    out: Path, records: Sequence[Record], inputs: Iterable[Path], force: bool
) -> OutputFile:
    if (suffix := get_suffix(out) or SLICER_SUFFIXES[0]) not in (".csv", ".tps", *SLICER_SUFFIXES):
        raise ConfigError(f"out must be a .csv, .tps, .mrk.json or .fcsv file, not '{out.name}'")
    if suffix not in SLICER_SUFFIXES or (get_suffix(out) and not records[1:]):
        return OutputFile(out, inputs, force, list_sidecar_names(out))
    first_name, *side_names = (_get_slicer_name(record.id, suffix) for record in records)
    return OutputFile(out.parent / get_stem(out) / first_name, inputs, force, side_names)


def _encode_table(
    path: Path, result: TransferredPoints, columns: Mapping[str, Mapping[str, object]]
) -> dict[str, bytes]:
    if get_suffix(path) == ".tps":
        shapes = {key: np.array(list(face.values())) for key, face in result.landmarks.items()}
        interpolated_cells = {
            key: {_INTERPOLATED_COLUMN: " ".join(result.interpolated[key])} for key in shapes
        }
        return encode_shapes(
            path, shapes, {key: {**columns[key], **interpolated_cells[key]} for key in shapes}
        )
    header = list(dict.fromkeys(name for cells in columns.values() for name in cells))
    rows = (
        (
            key,
            name,
            *point,
            str(name in result.interpolated[key]).lower(),
            *map(columns[key].get, header),
        )
        for key, face in result.landmarks.items()
        for name, point in face.items()
    )
    return {path.name: encode_table([*POINT_COLUMNS, _INTERPOLATED_COLUMN, *header], rows)}

"""`measure`: tables, maps and a page for each subject."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from fexframe.components.options import convert_strings
from fexframe.components.structuring import CommandLineText, merge_config, structure_options
from fexframe.config import Config
from fexframe.errors import ConfigError, FexframeError
from fexframe.io.match_files import get_mesh_name, is_match_output
from fexframe.io.names import build_file_stems, get_suffix
from fexframe.io.outputs import OutputDirectory
from fexframe.io.tables import TABLE_SUFFIXES
from fexframe.matching.inputs import Scans, list_input_files, resolve_records
from fexframe.matching.plan import MatchPlan
from fexframe.morphometrics.loading import build_label_row
from fexframe.morphometrics.measuring.reference import ReferenceGroup, Row, read_reference_table
from fexframe.morphometrics.measuring.runner import (
    SubjectOutput,
    build_method,
    list_quantities,
    run_subjects,
)
from fexframe.morphometrics.measuring.settings import MeasureSettings
from fexframe.morphometrics.measuring.summary import TABLE_NAMES, BatchSummary, MeasureResult
from fexframe.morphometrics.measuring.task import MeasureMethod
from fexframe.morphometrics.vertex_maps import ColourScale, encode_map_ply
from fexframe.workers import Runtime


def measure(
    scans: Scans,
    out: str | Path,
    *,
    config: str | Path | None = None,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> MeasureResult:
    """Measure distances, angles, movement, asymmetry and change on `scans`.

    Args:
        scans: A directory that `match` wrote, or any input of `match`, which is then matched.
        out: The directory for `measurements.csv`, `report.html`, `subjects` and `maps`.
        config: A TOML file of options. Its paths are relative to the file.
        force: Replace files that were edited or that fexframe did not write.
        runtime: The workers, cache and progress callback.
        options: The fields of `MeasureSettings`, such as `reference="controls"`, and the options
            of `match`. They override those of `config`.
    """
    out, runtime = Path(out), runtime or Runtime()
    if is_match_output(out):
        raise ConfigError(
            f"out must not be a match directory, whose report it would replace: {out}"
        )
    settings, dataset_options = _load_settings(config, options)
    plan = MatchPlan(resolve_records(scans, dataset_options), settings)
    runtime.check_resources()
    reference_table = _find_reference_table(settings.reference)
    input_options = {
        "template": settings.template,
        "paths": [config, settings.points, reference_table or settings.reference, dataset_options],
    }
    stems = build_file_stems(sorted({record.subject for record in plan.records}))
    pages = {subject: f"subjects/{stem}.html" for subject, stem in stems.items()}
    inputs = list_input_files(scans, plan.records, input_options)
    with OutputDirectory(out, "measure", inputs, force) as output:
        map_names = (
            f"maps/{directory.name}/{get_mesh_name(record.id)}"
            for directory in out.glob("maps/*/")
            for record in plan.records
        )
        table_names = (f"{name}.csv" for name in TABLE_NAMES)
        output.check_files(["report.html", *table_names, *pages.values(), *map_names])
        method = build_method(plan, settings, runtime)
        quantities = list_quantities(method)
        names = [name for name, quantity in quantities.items() if quantity.unit != "text"]
        reference = _load_reference(plan, method, names, settings, runtime)
        summary = BatchSummary(plan.records, quantities, pages)
        for subject in run_subjects(plan, method, reference, runtime, "Measuring"):
            summary.add_subject(subject)
            if subject.entry:
                output.write_files(
                    {pages[subject.matches[0].record.subject]: subject.entry["page"]}
                )
                for name, content in _encode_maps(subject, method) if settings.maps else ():
                    output.write_files({name: content})
        result, files = summary.finish()
        output.write_files(files)
        output.remove_stale_files()
    return result


def _load_settings(
    config: str | Path | None, options: Mapping[str, Any]
) -> tuple[MeasureSettings, dict[str, Any]]:
    """Return the settings, and the options of the `scans` dataset."""
    base = Config({}) if config is None else Config.from_file(Path(config))
    tables = merge_config(base.tables, convert_strings(options, CommandLineText))
    dataset_options = tables.pop("dataset", {})
    if isinstance(dataset_options, Mapping):
        dataset_options = {
            key: _resolve_dataset_option(value, base.base_directory)
            for key, value in dataset_options.items()
        }
    if isinstance(tables.get("baseline"), datetime.date):  # TOML parses an unquoted date
        tables["baseline"] = str(tables["baseline"])
    settings = structure_options(tables, MeasureSettings, base_directory=base.base_directory)
    return settings, dataset_options


def _resolve_dataset_option(value: object, base_directory: Path) -> object:
    is_config_path = type(value) is str and (base_directory / value).is_file()
    return str(base_directory / str(value)) if is_config_path else value


def _find_reference_table(path: Path | None) -> Path | None:
    """Return the table that `path` names, or that `measure` wrote in it; it may be a manifest."""
    if path and (path / "measurements.csv").is_file():
        return path / "measurements.csv"
    return path if path and path.is_file() and get_suffix(path) in TABLE_SUFFIXES else None


def _load_reference(
    plan: MatchPlan,
    method: MeasureMethod,
    names: Sequence[str],
    settings: MeasureSettings,
    runtime: Runtime,
) -> ReferenceGroup | None:
    if not settings.reference and not settings.reference_filter:
        if settings.reference_by:
            raise ConfigError("reference_by requires reference or reference_filter")
        return None
    table = _find_reference_table(settings.reference)
    if table and (rows := read_reference_table(table, names)):
        return ReferenceGroup(rows, names, settings)
    if settings.reference:
        plan = MatchPlan(resolve_records(settings.reference, {}), settings)
        if plan.template != method.template:
            raise FexframeError(
                f"reference must use the template of the scans, but {settings.reference} does not; "
                "set template"
            )
    method = attrs.evolve(method, baseline=None, has_visits=False, renders=False)
    return ReferenceGroup(_measure_reference_rows(plan, method, runtime), names, settings)


def _measure_reference_rows(
    plan: MatchPlan, method: MeasureMethod, runtime: Runtime
) -> Iterator[Row]:
    for subject in run_subjects(plan, method, None, runtime, "Reference group"):
        for match, scan in subject.list_scans():
            labels = build_label_row(match.record, match.status, match.warning, match.unit)
            yield labels | scan["measurements"]


def _encode_maps(subject: SubjectOutput, method: MeasureMethod) -> Iterator[tuple[str, bytes]]:
    for match, scan in subject.list_scans():
        for name, (values, limit, signed) in scan["maps"].items():
            scale = ColourScale(limit, signed)
            content = encode_map_ply(scan["vertices"], method.template.triangles, values, scale)
            yield f"maps/{name}/{get_mesh_name(match.record.id)}", content

"""Converts the arguments of the public functions to records and settings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fexframe.cache.code_digests import clear_source_digests
from fexframe.components.factory import create
from fexframe.components.options import get_option_fields
from fexframe.components.structuring import structure_options
from fexframe.components.validation import load_validated_records
from fexframe.data import Record
from fexframe.errors import FexframeError
from fexframe.io.directories import list_input_paths
from fexframe.io.names import normalise_name, sanitise_file_name
from fexframe.io.templates import list_template_files
from fexframe.kinds import Dataset
from fexframe.matching.settings import MatchSettings

type Scans = str | Path | Dataset | Sequence[Record]
"""A scan file, directory, database or manifest; a dataset component; or records."""


def resolve_inputs[Settings: MatchSettings](
    scans: Scans, options: Mapping[str, Any], settings_type: type[Settings]
) -> tuple[list[Record], Settings]:
    """Return the records of `scans`, and `options` structured as `settings_type`.

    The key `dataset` of `options` holds the options of the `scans` dataset.
    """
    setting_options = dict(options)
    dataset_options = setting_options.pop("dataset", {})
    settings = structure_options(setting_options, settings_type)
    return resolve_records(scans, dataset_options), settings


def resolve_records(scans: Scans, dataset_options: Mapping[str, Any]) -> list[Record]:
    """Return the records of `scans`. `dataset_options` apply if `scans` is a path."""
    clear_source_digests()  # every public function with a `scans` parameter calls this first
    if not isinstance(dataset_options, Mapping) or dataset_options.keys() & {"path", "use"}:
        raise FexframeError(
            f"dataset must be a table of options without 'path' or 'use', not {dataset_options!r}"
        )
    if isinstance(scans, str | Path):
        scans = create("dataset", "scans", path=scans, **dataset_options)
    elif dataset_options:
        raise FexframeError(
            f"dataset options require scans to be a path, not a {type(scans).__name__}"
        )
    records = list(load_validated_records(scans) if hasattr(scans, "records") else scans)
    records_by_name: dict[str, Record] = {}
    for record in records:
        if (name := normalise_name(sanitise_file_name(record.id))) in records_by_name:
            raise FexframeError(
                f"scan ids are not unique: '{records_by_name[name].id}' and '{record.id}' "
                "have the same file name"
            )
        records_by_name[name] = record
    return records


def list_input_files(
    scans: Scans, records: Sequence[Record], options: Mapping[str, Any]
) -> Iterator[Path]:
    """Yield every input file of `scans`, `records` and `options`; no output may replace one."""
    scan_source = scans if isinstance(scans, str | Path) or hasattr(scans, "records") else None
    for path in _iterate_paths([scan_source, options]):
        yield from list_input_paths(path)
    if template := options.get("template"):
        yield from list_template_files(template)
    for record in records:
        yield from record.scan.paths()
        yield from filter(None, (record.photo, record.landmark_file))


def _iterate_paths(value: object) -> Iterator[Path]:
    if isinstance(value, str | Path):
        yield Path(value)
    elif isinstance(value, Mapping):
        yield from _iterate_paths(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_paths(item)
    else:
        for field in get_option_fields(type(value)):
            yield from _iterate_paths(getattr(value, field.name))

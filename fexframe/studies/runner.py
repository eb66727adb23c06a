"""Runs a study from its config and writes its results."""

import contextlib
import json
import platform
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from fexframe.cache.code_digests import clear_source_digests
from fexframe.components.options import make_equality_key
from fexframe.components.reference import list_components
from fexframe.components.structuring import structure_options
from fexframe.components.validation import load_validated_records
from fexframe.config import Config, format_resolved_config
from fexframe.errors import ConfigError, FexframeError, format_suggestion
from fexframe.io.files import encode_content
from fexframe.io.names import sanitise_file_name
from fexframe.io.outputs import OutputDirectory
from fexframe.io.tables import encode_table
from fexframe.matching.inputs import list_input_files
from fexframe.registry.discovery import get_registry, load_class
from fexframe.registry.library_versions import get_installed_versions, get_library_versions
from fexframe.report.exports import collect_tables, format_latex
from fexframe.report.page import Report, Table
from fexframe.studies.base import BaseStudy
from fexframe.studies.results import ResultRow, StudyResult
from fexframe.studies.validation import validate_study_class
from fexframe.workers import Runtime

type StudySource = str | Path | Mapping[str, Any]

_COMMON_FILES = ("results.csv", "results.tex", "resolved.toml", "versions.json", "report.html")


@attrs.frozen
class Workload:
    """A variant's scan count, and the number of matches or detections that are not cached."""

    variant: str
    scans: int
    to_match: int


def run(
    study: StudySource,
    out: str | Path,
    *,
    overrides: Iterable[str] = (),
    force: bool = False,
    runtime: Runtime | None = None,
) -> StudyResult:
    """Run `study`, a TOML file or its tables as a dict, and write into the directory `out`.

    Args:
        overrides: "KEY=VALUE" strings, as `--set` takes them.
        force: Replace files in `out` that were edited, or that fexframe did not write.
        runtime: The workers, the cache and the progress callback.

    Returns:
        The rows of `results.csv`, the notes and the failures.
    """
    name, study_class, variants = load_study(study, overrides)
    resolved_config, runtime = format_resolved_config(name, variants), runtime or Runtime()
    runtime.check_resources()
    input_paths = _list_study_inputs(study, variants, resolved_config)
    with OutputDirectory(out, "run", input_paths, force) as output:
        check_study_outputs(output, study_class)
        result = study_class.run_variants(variants, runtime)
        output.write_files(_build_output_files(result, resolved_config))
        output.remove_stale_files()
    return result


def check_study_outputs(output: OutputDirectory, study_class: type[BaseStudy]) -> None:
    """Check the files whose names are known before the study runs."""
    # An unedited earlier output may now be an input, which matters only if it is written again.
    edited_names = [name for name in output.list_recorded_files() if output.is_edited(name)]
    output.check_files([*_COMMON_FILES, *study_class.output_files, *edited_names])


def _build_output_files(result: StudyResult, resolved_config: str) -> dict[str, bytes | str]:
    report = Report(result.title, result.notes, result.sections)
    tables = {f"tables/{stem}": table for stem, table in collect_tables(report).items()}
    result_rows = list(map(attrs.astuple, result.results))
    tables["results"] = Table(list(attrs.fields_dict(ResultRow)), result_rows)
    files = {
        **result.files,
        **{f"{stem}.tex": format_latex(table) for stem, table in tables.items()},
        **{f"{stem}.csv": encode_table(table.header, table.rows) for stem, table in tables.items()},
        "resolved.toml": resolved_config,
        "versions.json": _format_versions(),
        **report.render_files(),
    }
    return {_sanitise_path(path): content for path, content in files.items()}


def dry_run(
    study: StudySource, *, overrides: Iterable[str] = (), runtime: Runtime | None = None
) -> list[Workload]:
    """Validate `study` with `overrides`, and return each variant's uncached work in `runtime`.

    A match that several variants share is counted for the first.
    """
    _, study_class, variants = load_study(study, overrides)
    estimates = study_class.estimate_work(variants, (runtime or Runtime()).cache)
    counted_keys: set[Hashable] = set()
    workloads = []
    for label, estimate in zip(variants, estimates, strict=True):
        pending_count = len(estimate.pending_keys - counted_keys)
        workloads.append(Workload(label, estimate.scan_count, pending_count))
        counted_keys |= estimate.pending_keys
    return workloads


def load_study(
    source: StudySource, overrides: Iterable[str] = ()
) -> tuple[str, type[BaseStudy], dict[str, BaseStudy]]:
    """Return the name, class and validated variants of the study `source` with `overrides`."""
    clear_source_digests()
    config = Config(source) if isinstance(source, Mapping) else Config.from_file(Path(source))
    config = config.apply_overrides(overrides)
    if "study" not in config.tables:
        names = [entry.component.name for entry in list_components("study")]
        raise ConfigError(f"'study' must be set; {format_suggestion('', names)}")
    study_class = load_study_class(config.tables["study"], config.base_directory)
    name = get_registry().get_registered_name(study_class)
    return name, study_class, config.build_variants(study_class)


def load_study_class(name: object, directory: Path = Path()) -> type[BaseStudy]:
    """Return the study with this registered `name`, or "FILE.py:CLASS" relative to `directory`."""
    use = structure_options(name, Path if ".py:" in str(name) else str, "study", directory)
    study_class = load_class("study", str(use))
    validate_study_class(study_class, BaseStudy)
    return study_class


def _list_study_inputs(
    study: StudySource, variants: Mapping[str, BaseStudy], resolved_config: str
) -> Iterator[Path]:
    """Yield the files that a study reads. A resolved config may be replaced by identical text."""
    if not isinstance(study, Mapping) and Path(study).read_bytes() != encode_content(
        resolved_config
    ):
        yield Path(study)
    for variant in variants.values():
        yield from list_input_files((), (), attrs.asdict(variant, recurse=False))
    datasets = {make_equality_key(v.dataset): v.dataset for v in variants.values()}
    for dataset in datasets.values():
        with contextlib.suppress(FexframeError):  # the study reports it
            yield from list_input_files((), load_validated_records(dataset), {})


def _sanitise_path(path: str) -> str:
    """Keep `path`, which may contain a variant label or a scan id, inside the output directory."""
    *directories, file_name = path.split("/")
    file_name = ".".join(map(sanitise_file_name, file_name.rsplit(".", 1)))
    return "/".join([*map(sanitise_file_name, directories), file_name])


def _format_versions() -> str:
    plugin_versions = get_installed_versions({entry.owner for entry in get_registry().entries})
    versions = {"python": platform.python_version(), **plugin_versions, **get_library_versions()}
    return json.dumps({"format": 1, **versions}, indent=2)

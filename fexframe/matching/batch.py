"""`match`: registers a batch of scans and writes the output directory."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from fexframe.data import Mesh, Record
from fexframe.errors import FexframeError
from fexframe.imaging.texture_baking import bake_texture
from fexframe.io.directories import find_manifest
from fexframe.io.legacy_outputs import adopt_matches
from fexframe.io.match_files import SUPPORT_FILE, TABLE_FILE, TEMPLATE_FILE, get_mesh_name
from fexframe.io.mesh_formats.writers import get_texture_name
from fexframe.io.meshes import write_mesh
from fexframe.io.outputs import OutputDirectory, capture_files
from fexframe.matching.directory import PROVENANCE_FILE, MatchDirectory
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.report import MatchSummary
from fexframe.matching.results import Match
from fexframe.matching.rows import MatchOutput
from fexframe.matching.settings import MatchSettings
from fexframe.report.notes import build_data_notes
from fexframe.report.page import Report
from fexframe.workers import Runtime

_SHARED_FILES = (TABLE_FILE, TEMPLATE_FILE, SUPPORT_FILE, PROVENANCE_FILE, "report.html")


def match(
    scans: Scans,
    out: str | Path,
    *,
    textures: bool = False,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> list[MatchOutput]:
    """Register the template to `scans`, and return one result for each scan, sorted by id.

    Args:
        scans: A scan file, directory, database or manifest; a dataset component; or records.
        out: The directory for `<id>.ply` (in each scan's frame and units), `matches.csv`,
            `template.npz`, `supported.npz` and `report.html`. Rows of earlier batches are kept.
        textures: Bake each scan's colour into a texture file beside its mesh.
        force: Replace edited files, files that fexframe did not write, and conflicting matches.
        runtime: The workers, cache and progress callback.
        options: The fields of `MatchSettings`, such as `matcher="icp"` or `template="face.obj"`,
            and `dataset={"landmarks": "points.csv"}` for those of the `scans` dataset.
    """
    out = Path(out)
    records, settings = resolve_inputs(scans, options, MatchSettings)
    plan = MatchPlan(records, settings)
    template, runtime = plan.template, runtime or Runtime()
    runtime.check_resources()
    names = [get_mesh_name(record.id) for record in records]
    names += [get_texture_name(Path(name), 0) for name in names if textures]
    with OutputDirectory(out, "match", list_input_files(scans, records, options), force) as output:
        adopt_matches(output)
        figure_names = [
            name for name in output.list_recorded_files() if name.startswith("figures/")
        ]
        output.check_files([*names, *_SHARED_FILES, *figure_names])
        _validate_output_location(scans, records, out)
        directory = MatchDirectory(output, records, template)
        directory.check_batch()
        directory.start_batch()
        summary, results = MatchSummary(plan, runtime), []
        method = f"{type(settings.landmarker).__name__} and {type(settings.matcher).__name__}"
        for result in plan.run(runtime):
            if isinstance(result, Match):
                files = _encode_mesh(plan, result, textures)
                results.append(directory.add_match(result, files, method))
            else:
                results.append(directory.add_failure(result.record, result.reason))
                result = attrs.evolve(result, reason=results[-1].reason)
            summary.add(result)
        results.sort(key=lambda result: result.record.id)
        directory.finish_batch(results)
        notes = [*build_data_notes(records), *directory.build_notes()]
        sections = [*summary.build_sections(), *directory.build_sections()]
        report_files = Report("Dense matching", notes, sections).render_files()
        output.write_files(report_files)
        output.remove_files({*figure_names} - report_files.keys())
    return results


def _encode_mesh(plan: MatchPlan, match: Match, textures: bool) -> dict[str, bytes]:
    mesh = Mesh(match.vertices, plan.template.triangles)
    mesh = bake_texture(plan.load_registered(match)) if textures else mesh
    writer = functools.partial(write_mesh, mesh=mesh.moved(match.scan_vertices))
    return capture_files(get_mesh_name(match.record.id), writer)


def _validate_output_location(scans: Scans, records: Sequence[Record], out: Path) -> None:
    """Reject an `out` that contains input scans: scan discovery skips output directories."""
    if not isinstance(scans, str | Path) or find_manifest(Path(scans)):
        return
    output_directory = out.resolve()
    if output_directory.is_relative_to(Path(scans).resolve()):
        for record in records:
            if any(
                path.resolve().is_relative_to(output_directory) for path in record.scan.paths()[:1]
            ):
                raise FexframeError(f"{out} contains the scan {record.id}; choose another -o")

"""Defines `animate_scan`, which validates its arguments, matches one scan and animates it."""

from pathlib import Path
from typing import Any

import attrs

from fexframe.animation.outputs import AnimationResult, get_output_paths, write_animation
from fexframe.animation.settings import AnimationSettings
from fexframe.errors import FexframeError, ScanError
from fexframe.io.fap import read_fap
from fexframe.io.outputs import OutputFile
from fexframe.matching.inputs import list_input_files, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import ScanFailure
from fexframe.workers import Runtime


def animate_scan(
    scan: str | Path,
    out: str | Path,
    *,
    fap: str | Path | None = None,
    runtime: Runtime | None = None,
    force: bool = False,
    **options: Any,
) -> AnimationResult:
    """Build an animatable head from a neutral scan; return the output paths and quality metrics.

    Args:
        scan: The scan's file.
        out: The `.glb` file to write. `STEM_expressions.png` and `STEM_animation.gif` are written
            to the same directory.
        fap: A `.fap` file that supplies the glTF animation and the GIF's frames.
        runtime: The workers and the cache. The default has one worker.
        force: Overwrite files that were edited or that fexframe did not write.
        options: The options of `match`, and `animator`, `intensity`, `unflagged` and `picture`, as
            in `picture={"yaw": 20}`.
    """
    output_paths = get_output_paths(Path(out))
    records, settings = resolve_inputs(scan, options, AnimationSettings)
    sequence = read_fap(Path(fap), settings.unflagged) if fap else None
    if sequence:
        settings.require_fap_player()
    if len(records) != 1:
        raise FexframeError(f"'scan' must be one scan, but {scan} contains {len(records)}")
    input_paths = list_input_files(scan, records, {**options, "fap": fap})
    output = OutputFile(
        out, input_paths, force, side_names=[path.name for path in output_paths[1:]]
    )
    plan = MatchPlan(records, settings)
    (match,) = plan.run(runtime or Runtime(1))
    if isinstance(match, ScanFailure):
        raise ScanError(f"cannot animate {scan}: {match.reason}")
    result = write_animation(plan.load_registered(match), output, settings, sequence)
    warnings = [f"the match is suspect: {match.reason}"] if match.reason else []
    if match.unit.millimetres is None:
        warnings.append("the scan's unit is unknown, so the head has the template's size")
    if not match.record.is_neutral:
        expression = match.record.expression
        warnings.append(f"the scan is labelled '{expression}', but is used as the neutral face")
    return attrs.evolve(result, notes=(*warnings, *result.notes))

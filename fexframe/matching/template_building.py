"""`build_template`: the average of a population's matched neutral scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import scipy

from fexframe.data import Array, Face, Mesh, Template, stack_landmarks
from fexframe.errors import FexframeError
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.deformation import get_template_areas, interpolate_missing_vertices
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.outputs import OutputFile
from fexframe.io.templates import save_template
from fexframe.matching.inputs import Scans, list_input_files, resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match
from fexframe.matching.settings import MatchSettings
from fexframe.workers import Runtime

_MIRROR_SCALE = np.array([-1, 1, 1])


@attrs.frozen
class TemplateBuildResult:
    """The new `template`, its subject count `people`, and the excluded scans `left_out`."""

    template: Template
    people: int
    left_out: list[str]


def build_template(
    scans: Scans,
    out: str | Path | None = None,
    *,
    symmetric: bool = True,
    width: float | None = None,
    force: bool = False,
    runtime: Runtime | None = None,
    **options: Any,
) -> TemplateBuildResult:
    """Match the neutral `scans`, and return the average of one for each subject as a template.

    It keeps the topology, regions and feature points of the initial template. Suspect matches are
    excluded.

    Args:
        out: The .npz file to write, if any.
        symmetric: Average left and right too, if the initial template is symmetric.
        width: The width in millimetres to scale it to. By default it has the subjects' mean size.
        force: Replace an `out` that was edited or that fexframe did not write.
        runtime: The workers, cache and progress callback.
        options: Those of `match`.
    """
    records, settings = resolve_inputs(scans, options, MatchSettings)
    output = None
    if out is not None:
        out = Path(out)
        if out.suffix.lower() != ".npz":
            raise FexframeError(f"out must be a .npz file, not {out}")
        output = OutputFile(out, list_input_files(scans, records, options), force)
    plan = MatchPlan([record for record in records if record.is_neutral], settings)
    matches_by_subject: dict[str, Match] = {}
    exclusions = []
    for result in sorted(plan.run(runtime or Runtime()), key=lambda result: result.record.id):
        if isinstance(result, Match) and result.status == "ok":
            matches_by_subject.setdefault(result.record.subject, result)
        else:
            exclusions.append(f"{result.record.id}: {result.reason}")
    if not matches_by_subject:
        example = f" ({exclusions[0]})" if exclusions else ""
        raise FexframeError(f"there is no well-matched neutral scan to average{example}")
    template = _compute_mean_template(
        plan.template, list(matches_by_subject.values()), symmetric, width
    )
    if output:
        output.save(lambda path: save_template(template, path))
    return TemplateBuildResult(template, len(matches_by_subject), exclusions)


def _compute_mean_template(
    template: Template, matches: Sequence[Match], symmetric: bool, width: float | None
) -> Template:
    mean, supported = template.vertices, np.array([match.supported for match in matches])
    for _ in range(3):
        shapes = [
            fit_similarity(match.vertices, mean, get_template_areas(template) * match.supported)(
                match.vertices
            )
            for match in matches
        ]
        # A small weight for interpolated vertices avoids a discontinuity at a scan's boundary.
        weights = np.broadcast_to((supported + 0.1)[..., None], (len(matches), *mean.shape))
        mean = np.average(shapes, 0, weights)
    mean = interpolate_missing_vertices(template, template.vertices, mean, supported.mean(0) > 0.2)
    distances, mirror_indices = scipy.spatial.KDTree(template.vertices).query(
        template.vertices * _MIRROR_SCALE
    )
    if symmetric and distances.max() < 1e-3:
        mean = (mean + mean[mirror_indices] * _MIRROR_SCALE) / 2
    if width:
        mean = mean * width / np.ptp(mean[:, 0])
    mean = (
        mean
        - _compute_eye_midpoint(template, mean)
        + _compute_eye_midpoint(template, template.vertices)
    )
    return attrs.evolve(
        template, face=Face(Mesh(mean, template.triangles), transfer_landmarks(template, mean))
    )


def _compute_eye_midpoint(template: Template, vertices: Array) -> Array:
    corners = ("left_eye_outer", "right_eye_outer")
    return np.asarray(stack_landmarks(transfer_landmarks(template, vertices), corners).mean(0))

"""Anchors a user's points, which were placed on the template or on matched scans."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fexframe.data import Array, Mesh, Record
from fexframe.errors import ConfigError, FexframeError, format_suggestion
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.frames import measure_face_size
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.landmark_formats import RAS_TO_LPS, is_ras, parse_landmark_file
from fexframe.io.meshes import read_mesh
from fexframe.io.names import get_stem, get_suffix
from fexframe.io.schemes import Points
from fexframe.matching.plan import MatchPlan
from fexframe.morphometrics.matched_scans import iterate_subjects
from fexframe.morphometrics.point_sets import PointSet
from fexframe.workers import Runtime

_MAX_SURFACE_DISTANCE_MM = 5.0  # at adult size


def place_points(path: Path, placed_on: str | None, plan: MatchPlan, runtime: Runtime) -> PointSet:
    """Return the points of the landmark file `path` as anchors on the template of `plan`.

    They were placed on the scan with the id `placed_on`. By default that is the id in the file or
    its stem, if a scan has it; otherwise they were placed on the template.
    """
    faces, ids = parse_landmark_file(path), {record.id for record in plan.records}
    if placed_on is not None and placed_on not in ids:
        raise ConfigError(
            f"placed_on must be a scan id, not '{placed_on}'; {format_suggestion(placed_on, ids)}"
        )
    if len(faces) != 1 and placed_on not in faces:
        raise FexframeError(
            f"{path.name} holds the points of {len(faces)} faces; "
            "--placed-on (placed_on) must be the id of one"
        )
    face_id = placed_on if placed_on in faces else next(iter(faces))
    points = _name_points(faces[face_id], path)
    scan_id = placed_on or next((key for key in (face_id, get_stem(path)) if key in ids), None)
    template = plan.template
    if scan_id:
        surfaces = [_load_scan_vertices(scan_id, plan, runtime)]
        hint = f"the match of {scan_id}; it must be in that scan's frame and unit"
    else:
        surfaces = [*_load_template_file_vertices(plan), template.vertices]
        hint = "the template; for points on a scan, give its id with --placed-on (placed_on)"
    positions = np.array(list(points.values()))
    candidates = []
    for vertices in surfaces:
        size = measure_face_size(transfer_landmarks(template, vertices), template.face.landmarks)
        # Slicer stores meshes in LPS, but before 4.11 it stored them in RAS too.
        for signs in (RAS_TO_LPS, 1) if is_ras(path) else (1,):
            anchors = nearest_anchors(positions * signs, Mesh(vertices, template.triangles))
            candidates.append((lengths(anchors.on(vertices) - positions * signs) / size, anchors))
    distances, anchors = min(candidates, key=lambda candidate: candidate[0].mean())
    if distances.max() > _MAX_SURFACE_DISTANCE_MM:
        raise FexframeError(
            f"{path.name}: the point '{list(points)[distances.argmax()]}' is {distances.max():.3g} "
            f"mm, more than {_MAX_SURFACE_DISTANCE_MM:g} mm, from {hint}"
        )
    return PointSet(list(points), anchors.corners, anchors.weights)


def _name_points(points: Points, path: Path) -> Mapping[str, Array]:
    """Keep the user's labels. Number the points from 1 if a label is absent or repeated."""
    labels: Sequence[str] = [label for label, _ in points]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [str(number) for number in range(1, len(points) + 1)]
    named_points = {
        label: point
        for label, (_, point) in zip(labels, points, strict=True)
        if np.isfinite(point).all()
    }
    if not named_points:
        raise FexframeError(f"{path.name} holds no placed point")
    return named_points


def _load_scan_vertices(scan_id: str, plan: MatchPlan, runtime: Runtime) -> Array:
    """Match the scan's whole subject, because an expression is matched through the neutral."""
    subject = next(record.subject for record in plan.records if record.id == scan_id)
    records: list[Record] = [record for record in plan.records if record.subject == subject]
    ((matches, failures),) = iterate_subjects(MatchPlan(records, plan.settings), runtime)
    for failure in failures:
        if failure.record.id == scan_id:
            raise FexframeError(f"the points are on {scan_id}, which failed: {failure.reason}")
    return next(match.vertices for match in matches if match.record.id == scan_id)


def _load_template_file_vertices(plan: MatchPlan) -> list[Array]:
    """Return the template's vertices in the frame and unit of its mesh file, if it has one."""
    if not (path := plan.settings.template) or get_suffix(path) == ".npz":
        return []
    file_vertices, vertices = read_mesh(path).vertices, plan.template.vertices
    return [fit_similarity(vertices[: len(file_vertices)], file_vertices, scale=None)(vertices)]

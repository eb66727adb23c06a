"""Loading and saving templates."""

import functools
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Face, Landmarks, Mesh, Template, stack_landmarks
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.frames import normalise_face
from fexframe.geometry.head import BUILT_IN_TEMPLATE_PATH
from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks
from fexframe.geometry.subdivision import subdivide_template
from fexframe.geometry.transforms import Similarity
from fexframe.io.archive import Format
from fexframe.io.landmark_formats import LANDMARK_FORMATS, RAS_TO_LPS
from fexframe.io.landmarks import read_landmarks, read_scan_landmarks
from fexframe.io.meshes import ScanFile, read_mesh
from fexframe.io.names import find_file, get_stem, get_suffix
from fexframe.io.specimens import read_all_points

TEMPLATE_FORMAT = Format("template", 1)


def load_template(path: str | Path | None = None, subdivisions: int = 0) -> Template:
    """Return a template in the canonical frame, in millimetres.

    Args:
        path: None for the built-in template; a .npz file from `save_template`; or a mesh in any
            unit and pose, with a landmark file of the same stem. A mesh keeps its size, vertex
            order and extra landmarks. Regions and feature points come from the built-in template.
        subdivisions: The number of times to split every triangle into four.
    """
    if path is None:
        return subdivide_template(_load_built_in_template(), subdivisions)
    path = Path(path)
    template = _read_archive(path) if get_suffix(path) == ".npz" else _import_mesh(path)
    if not subdivisions:
        return template
    extra_points = template.locate_extra_points(template.vertices)
    return _attach_extra_points(subdivide_template(template, subdivisions), extra_points)


def convert_to_template(face: Face, true_scale: float) -> Template:
    """Return the normalised `face` as an annotated template, scaled by `true_scale`."""
    from fexframe.geometry.head.transfer import (
        transfer_annotations,  # slow to import, and rarely needed
    )

    template = transfer_annotations(_load_built_in_template(), face)
    return attrs.evolve(template, face=Similarity(scale=true_scale).transform_face(template.face))


def save_template(template: Template, path: str | Path) -> None:
    """Write `template`, without its colour, to the .npz file `path`."""
    TEMPLATE_FORMAT.write(Path(path), serialise_template(template))


def list_template_files(path: str | Path) -> list[Path]:
    """Return the files that `load_template` reads for `path`."""
    path = Path(path)
    if get_suffix(path) == ".npz":
        return [path]
    return [*ScanFile(path).paths(), *filter(None, [_find_landmark_file(path)])]


def serialise_template(template: Template) -> dict[str, Any]:
    """Return `template`, without its colour, as content that a `Format` can store."""
    extra_points = [[name, *anchor] for name, anchor in template.extra_points.items()]
    return {
        "vertices": template.vertices,
        "triangles": template.triangles,
        "landmarks": dict(template.face.landmarks),
        "regions": dict(template.regions),
        "feature_points": dict(template.feature_points),
        **({"extra_points": extra_points} if extra_points else {}),
    }


def deserialise_template(content: dict[str, Any]) -> Template:
    """Return the template that `serialise_template` converted to `content`."""
    face = Face(Mesh(content["vertices"], content["triangles"]), content["landmarks"])
    anchors = {
        name: (corners, weights) for name, corners, weights in content.get("extra_points", ())
    }
    return Template(face, content["regions"], content["feature_points"], anchors)


@functools.cache
def _load_built_in_template() -> Template:
    return _read_archive(BUILT_IN_TEMPLATE_PATH)


def _read_archive(path: Path) -> Template:
    return deserialise_template(TEMPLATE_FORMAT.read(path))


def _import_mesh(path: Path) -> Template:
    try:
        mesh = read_mesh(path)
        if not (landmark_path := _find_landmark_file(path)):
            raise ScanError(
                "a mesh needs a landmark file of the same stem, such as name,x,y,z rows in "
                f"{get_stem(path)}.csv; `fexframe landmarks` can write one"
            )
        landmarks = read_scan_landmarks(landmark_path, path)
        validate_supplied_landmarks(mesh, landmarks)
        normalised = normalise_face(Face(mesh, landmarks), _load_built_in_template().face.landmarks)
        extra_points = _read_extra_points(landmark_path, landmarks)
    except ScanError as error:
        raise FexframeError(f"cannot use {path} as a template: {error}") from error
    frame = normalised.frame.compose_with(Similarity(scale=normalised.true_scale))
    template = convert_to_template(normalised.face, normalised.true_scale)
    return _attach_extra_points(template, frame.transform_landmarks(extra_points))


def _read_extra_points(path: Path, landmarks: Landmarks) -> Landmarks:
    """Return the finite, non-standard points of `path`, in the coordinate system of `landmarks`."""
    (points,) = read_all_points(path).values()
    # `read_scan_landmarks` keeps Slicer's RAS coordinates where only those fit the mesh.
    name, point = next(iter(read_landmarks(path).items()))
    signs = 1 if np.array_equal(landmarks[name], point) else RAS_TO_LPS
    return {
        name: signs * point
        for name, point in points.items()
        if name not in LANDMARKS and np.isfinite(point).all()
    }


def _attach_extra_points(template: Template, points: Landmarks) -> Template:
    if not points:
        return template
    anchors = nearest_anchors(stack_landmarks(points, points), template.face.mesh)
    pairs = zip(anchors.corners, anchors.weights, strict=True)
    return attrs.evolve(template, extra_points=dict(zip(points, pairs, strict=True)))


def _find_landmark_file(mesh_path: Path) -> Path | None:
    names = (get_stem(mesh_path) + suffix for suffix in LANDMARK_FORMATS)
    return next((path for name in names if (path := find_file(mesh_path.parent, name))), None)

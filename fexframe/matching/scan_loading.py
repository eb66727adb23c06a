"""Loads and preprocesses the scan of a record, and detects its landmarks."""

from typing import Any

import attrs
import numpy as np

from fexframe.components.validation import (
    locate_validated_contours,
    locate_validated_landmarks,
    preprocess_validated_mesh,
)
from fexframe.data import LANDMARKS, Face, Landmarks, Mesh, Record, Template, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks
from fexframe.geometry.units import ScanUnit, Unit, parse_stated_unit
from fexframe.matching.settings import MatchSettings


def get_supplied_landmarks(record: Record, settings: MatchSettings) -> Landmarks:
    return record.scan.landmarks() if settings.landmarks == "supplied" else {}


def select_standard_landmarks(points: Landmarks) -> Landmarks:
    """Return the 17 landmarks of `points`, without any contour points."""
    return {name: points[name] for name in LANDMARKS}


def apply_stated_unit(record: Record, settings: MatchSettings) -> MatchSettings:
    """Pass the stated unit of `record` to each component whose `unit: Unit` option is "auto"."""
    if not (stated_unit := parse_stated_unit(record.tags, settings.unit)):
        return settings

    def set_unit(component: Any) -> Any:
        field: Any = attrs.has(type(component)) and attrs.fields_dict(type(component)).get("unit")
        if field and field.type is Unit and component.unit == "auto":
            return attrs.evolve(component, unit=stated_unit.name)
        return component

    preprocessors = tuple(map(set_unit, settings.preprocessors))
    landmarker = set_unit(settings.landmarker)
    return attrs.evolve(settings, preprocessors=preprocessors, landmarker=landmarker)


def preprocess_mesh(mesh: Mesh, settings: MatchSettings) -> Mesh:
    for preprocessor in settings.preprocessors:
        mesh = preprocess_validated_mesh(preprocessor, mesh)
    return mesh


def require_unchanged(record: Record, expected_digest: str) -> None:
    """Raise if the scan of `record` has changed: its result would get a stale cache key."""
    if record.scan.digest() != expected_digest:
        raise ScanError("the scan file changed while it was being read")


def load_corresponding_face(record: Record, template: Template) -> Face:
    """Return the already registered mesh of `record`, with the landmarks of `template`."""
    mesh = record.scan.mesh()
    if not np.array_equal(mesh.triangles, template.triangles):
        raise ScanError("the mesh's triangles differ from those of the other registered meshes")
    return Face(mesh, transfer_landmarks(template, mesh.vertices))


def load_face(
    record: Record, settings: MatchSettings, reference: Landmarks, *, with_contours: bool = False
) -> Face:
    """Return the preprocessed scan of `record` and its landmarks, in its frame and units.

    Supplied landmarks replace detected ones. If the landmarker of `settings` detects no face,
    `reference` is aligned to three or more supplied landmarks to estimate the others.
    `with_contours` adds the detected iBUG-68 points, unless any landmark is supplied.
    """
    settings = apply_stated_unit(record, settings)
    mesh, supplied_points = record.scan.mesh(), get_supplied_landmarks(record, settings)
    if supplied_points:
        validate_supplied_landmarks(mesh, supplied_points)
    mesh = preprocess_mesh(mesh, settings)
    supplied_landmarks = {
        name: supplied_points[name] for name in LANDMARKS if name in supplied_points
    }
    if len(supplied_landmarks) == len(LANDMARKS):
        return Face(mesh, supplied_landmarks)
    # Contour points would contradict a supplied correction of the detected landmarks.
    with_contours = with_contours and not supplied_landmarks
    locate_points = locate_validated_contours if with_contours else locate_validated_landmarks
    try:
        detected_landmarks = locate_points(settings.landmarker, mesh)
    except ScanError:
        if len(supplied_landmarks) < 3:
            raise
        # An unknown unit fits the scale too, so the estimate suits a face of any size.
        _, frame = normalise_pose(Face(mesh, supplied_landmarks), reference, ScanUnit())
        anchors = nearest_anchors(frame.invert()(stack_landmarks(reference)), mesh)
        detected_landmarks = dict(zip(LANDMARKS, anchors.on(mesh.vertices), strict=True))
    return Face(mesh, {**detected_landmarks, **supplied_landmarks})

"""Reads, checks and summarises one scan, on a worker."""

import attrs

from fexframe.data import LANDMARKS, Array, Face, Landmarks, Mesh, Record
from fexframe.errors import Failure
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.frames import list_possible_units, normalise_face
from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks
from fexframe.geometry.units import get_declared_unit
from fexframe.imaging.overview import render_stored_pose
from fexframe.io.templates import load_template
from fexframe.matching.scan_loading import load_face
from fexframe.matching.settings import MatchSettings

_THUMBNAIL_SIZE = (160, 200)


@attrs.frozen(eq=False)
class ScanSummary:
    """The properties of one scan.

    Attributes:
        record: The scan and its labels.
        vertex_count: 0 if the mesh is unreadable.
        triangle_count: 0 if the mesh is unreadable.
        unit: Inferred from the size of the face if there is a thumbnail, or else of the mesh.
        colour: "texture" with the image sizes, "vertex colours" or "none".
        landmark_count: The number of the 17 standard landmarks that are supplied.
        failure: The reason that matching would fail, if one was detected.
        digest: The scan's content hash.
        thumbnail: A uint8 RGB rendering, if one was requested.
    """

    record: Record
    vertex_count: int = 0
    triangle_count: int = 0
    unit: str = ""
    colour: str = ""
    landmark_count: int = 0
    failure: Failure | None = None
    digest: str = ""
    thumbnail: Array | None = None


def summarise_scan(settings: MatchSettings, task: tuple[Record, bool]) -> ScanSummary:
    """Summarise a scan with `settings`. `task` is its record, and whether to render its face."""
    record, should_render = task
    if record.failed_earlier:
        reason = record.tags.get("reason", "no mesh")
        return ScanSummary(record, failure=Failure(f"the match failed ({reason})"))
    try:
        mesh = record.scan.mesh()
        declared_unit = get_declared_unit(record, settings.unit)
        units = [declared_unit.name] if declared_unit else list_possible_units(mesh)
        summary = ScanSummary(
            record,
            len(mesh.vertices),
            len(mesh.triangles),
            " or ".join(units) or "unknown",
            _describe_colour(mesh),
            digest=record.scan.digest(),
        )
    except Exception as error:
        return ScanSummary(record, failure=Failure.from_error(error))
    try:
        landmarks = record.scan.landmarks()
        summary = attrs.evolve(summary, landmark_count=len(landmarks.keys() & set(LANDMARKS)))
        validate_supplied_landmarks(mesh, landmarks)
        if not should_render:
            return summary
        reference = load_template().face.landmarks
        face = load_face(record, settings, reference)
        normalised = normalise_face(face, reference, declared_unit)
        thumbnail = _render_face(normalised.face, reference)
        return attrs.evolve(summary, unit=normalised.unit.name, thumbnail=thumbnail)
    except Exception as error:
        return attrs.evolve(
            summary,
            failure=Failure.from_error(error),
            thumbnail=render_stored_pose(mesh, _THUMBNAIL_SIZE) if should_render else None,
        )


def _describe_colour(mesh: Mesh) -> str:
    if mesh.textures:
        sizes = (f"{texture.shape[1]}x{texture.shape[0]}" for texture in mesh.textures)
        return ", ".join(["texture", *sizes])
    return "vertex colours" if mesh.has_colour else "none"


def _render_face(face: Face, reference: Landmarks) -> Array:
    camera = Camera.facing(reference, _THUMBNAIL_SIZE)
    image = render_mesh(face.mesh, camera)
    camera.draw_landmarks(image, face.landmarks, radius=1.5)
    return image

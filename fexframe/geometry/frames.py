"""Normalises a scan to the canonical frame: millimetres, +y up, +z out of the face.

Matchers, renderers and animators are tuned for adults, so a child's face is normalised to adult
size for them. `true_scale` is the factor that restores its true size.
"""

import functools

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Array, Face, Landmarks, Mesh, Template, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.surface import area_vectors, lengths
from fexframe.geometry.transforms import Similarity, fit_similarity
from fexframe.geometry.units import MILLIMETRES_PER_UNIT, ScanUnit, Unit, resolve_unit

_MIN_DIAGONAL_MM, _MAX_DIAGONAL_MM = 100, 1200  # from an infant's cropped face to a torso
# Less than an infant's forehead, and more than an adult's head in inches read as centimetres.
_MIN_FOREHEAD_WIDTH_MM = 73
_ADULT_LANDMARK_RADIUS_MM = 41.2  # RMS distance of the built-in landmarks from their centroid
_MIN_ADULT_SIZE, _MAX_ADULT_SIZE = 0.8, 1.35
_NON_RIGID_NAME_PARTS = ("mouth", "lip", "eye_top", "eye_bottom")


@attrs.frozen(eq=False)
class NormalisedFace:
    """A face of adult size in the canonical frame, with outward normals.

    Attributes:
        frame: The transform from scan coordinates to those of `face`.
        unit: The unit of the scan coordinates.
        true_scale: True millimetres per millimetre of `face`; 1 for an adult.
    """

    face: Face
    frame: Similarity
    unit: ScanUnit
    true_scale: float


def measure_face_size(landmarks: Landmarks, reference: Landmarks) -> float:
    """Return the size of `landmarks` relative to an adult face, if their unit were millimetres.

    `reference` has all 17 landmarks in millimetres. It may be of any size, such as an infant's.
    """
    fitted_scale = fit_similarity(*_pair_landmarks(landmarks, reference), scale=None).scale
    return _measure_reference_size(reference) / fitted_scale


def normalise_face(
    face: Face,
    reference: Landmarks,
    declared_unit: ScanUnit | None = None,
    true_scale: float | None = None,
) -> NormalisedFace:
    """Align `face` with the canonical `reference` landmarks, both normalised to adult size.

    Args:
        declared_unit: By default the unit is inferred. A face of unknown unit is scaled to the
            size of `reference`.
        true_scale: By default it is 1 for an adult, and otherwise the face's relative size.
    """
    face_size = measure_face_size(face.landmarks, reference)
    unit = resolve_unit(face_size, declared_unit)
    reference_size = _measure_reference_size(reference)
    unit_mm = unit.millimetres or reference_size / face_size
    true_scale = true_scale or _choose_true_scale(face_size * unit_mm)
    to_adult_size = Similarity(scale=1 / _choose_true_scale(reference_size))
    reference = to_adult_size.transform_landmarks(reference)
    frame = fit_similarity(*_pair_landmarks(face.landmarks, reference), unit_mm / true_scale)
    aligned_face = frame.transform_face(face)
    mesh = aligned_face.mesh
    nose_mask = lengths(mesh.vertices - reference["nose_tip"]) < 45
    if area_vectors(mesh.vertices, mesh.triangles[nose_mask[mesh.triangles[:, 0]]])[:, 2].sum() < 0:
        aligned_face = Face(mesh.reversed(), aligned_face.landmarks)
    return NormalisedFace(aligned_face, frame, unit, true_scale)


def normalise_pose(
    face: Face, reference: Landmarks, declared_unit: ScanUnit | None = None
) -> tuple[Face, Similarity]:
    """Return `face` in the canonical frame at its true size in millimetres, and the transform.

    `reference` holds the 17 landmarks in that frame. Without `declared_unit` the unit is inferred.
    """
    normalised = normalise_face(face, reference, declared_unit)
    to_true_size = Similarity(scale=normalised.true_scale)
    return to_true_size.transform_face(normalised.face), normalised.frame.compose_with(to_true_size)


@functools.lru_cache(maxsize=4)
def _scale_template(template: Template, scale: float) -> Template:
    return attrs.evolve(template, face=Similarity(scale=scale).transform_face(template.face))


def normalise_template(template: Template) -> Template:
    """Return `template` at adult size; the same object if it has that size already."""
    true_scale = _choose_true_scale(_measure_reference_size(template.face.landmarks))
    return template if true_scale == 1 else _scale_template(template, 1 / true_scale)


def _choose_true_scale(relative_size: float) -> float:
    return 1.0 if _MIN_ADULT_SIZE <= relative_size <= _MAX_ADULT_SIZE else relative_size


def _measure_reference_size(reference: Landmarks) -> float:
    radius = np.sqrt(stack_landmarks(reference, LANDMARKS).var(0).sum())
    return float(radius / _ADULT_LANDMARK_RADIUS_MM)


def _pair_landmarks(landmarks: Landmarks, reference: Landmarks) -> tuple[Array, Array, Array]:
    """Return the points common to both sets, and weights that are low for non-rigid points."""
    names = [name for name in reference if name in landmarks]
    source, target = stack_landmarks(landmarks, names), stack_landmarks(reference, names)
    if len(names) < 3 or np.linalg.matrix_rank(source - source.mean(0), rtol=1e-3) < 2:
        raise ScanError(
            "landmarks must include 3 standard landmarks that are not collinear, "
            f"got {', '.join(names) or 'none'}"
        )
    non_rigid_mask = [any(part in name for part in _NON_RIGID_NAME_PARTS) for name in names]
    return source, target, np.where(non_rigid_mask, 0.1, 1.0)


def list_possible_units(mesh: Mesh) -> list[str]:
    """Return the units in which the extent of `mesh` is a human size, the most probable first."""
    diagonal = _measure_diagonal(mesh)
    units = [
        name
        for name, unit_mm in MILLIMETRES_PER_UNIT.items()
        if _MIN_DIAGONAL_MM <= diagonal * unit_mm <= _MAX_DIAGONAL_MM
    ]
    if units == ["cm", "in"] and _measure_top_width(mesh) * 10 < _MIN_FOREHEAD_WIDTH_MM:
        return ["in"]
    return units


def millimetres_per_unit(mesh: Mesh, unit: Unit) -> float:
    """Return the length of `unit` in millimetres; "auto" infers it from the size of `mesh`."""
    if not (units := list_possible_units(mesh) if unit == "auto" else [unit]):
        raise ScanError(
            f"cannot infer the unit: the bounding-box diagonal must be {_MIN_DIAGONAL_MM} to "
            f"{_MAX_DIAGONAL_MM} mm in mm, cm, in or m, got {_measure_diagonal(mesh):.3g} units"
        )
    return MILLIMETRES_PER_UNIT[units[0]]


def _measure_top_width(mesh: Mesh) -> float:
    """Return the x extent of the top third of `mesh`, which excludes a bust's shoulders."""
    bottom, top = compute_robust_bounds(mesh)[:, 1]
    x, y, _ = mesh.vertices[mesh.triangles[:, 0]].T
    return float(np.ptp(np.percentile(x[y >= top - (top - bottom) / 3], [0.5, 99.5])))


def compute_robust_bounds(mesh: Mesh) -> Array:
    """Return the (2, 3) minimum and maximum coordinates of `mesh`, excluding outliers."""
    sample_points = mesh.vertices[mesh.triangles[:: len(mesh.triangles) // 5000 + 1, 0]]
    return np.asarray(np.percentile(sample_points, [0.2, 99.8], axis=0))


def _measure_diagonal(mesh: Mesh) -> float:
    return float(lengths(np.ptp(compute_robust_bounds(mesh), axis=0)))

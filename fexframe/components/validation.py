"""Calls components and validates their return values, for studies and for contract checks."""

from collections.abc import Mapping, Sequence
from numbers import Real

import attrs
import numpy as np

from fexframe import kinds
from fexframe.data import (
    LANDMARKS,
    Array,
    Basis,
    Face,
    Image,
    Landmarks,
    Mesh,
    Record,
    Registered,
    Sample,
    View,
    stack_landmarks,
)
from fexframe.data.summary import log_labels
from fexframe.data.trials import Trials
from fexframe.errors import FexframeError, PluginError, format_error
from fexframe.registry.discovery import get_registry
from fexframe.registry.file_loader import get_class_origin


class ContractViolation(PluginError):
    """A component violates the contract of its kind."""


def require_contract(condition: object, component: object, contract: str) -> None:
    """Raise an error that names `component` and its `contract` unless `condition` is true."""
    if not condition:
        raise ContractViolation(f"{_format_name(component)} violated its contract: {contract}")


def validate_type(component: object, value: object, expected_type: type, label: str) -> None:
    """Require that `value`, the result `label` of `component`, is an `expected_type`."""
    contract = f"{label} must be of type {expected_type.__name__}, not {type(value).__name__}"
    require_contract(isinstance(value, expected_type), component, contract)


def validate_array(
    component: object,
    value: object,
    shape: tuple[int | None, ...],
    label: str,
    *,
    allow_infinite: bool = False,
) -> Array:
    """Return `value`, the result `label` of `component`, as a finite array of `shape`.

    None in `shape` matches any length. NaN is invalid even with `allow_infinite`.
    """
    array = convert_to_numeric_array(value)
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    expected_shape = str(shape).replace("None", "any")
    actual = array.shape if array.ndim else f"a {type(value).__name__} that is not a numeric array"
    contract = f"{label} must have the shape {expected_shape}, not {actual}"
    require_contract(has_shape, component, contract)
    invalid_values = array[np.isnan(array) if allow_infinite else ~np.isfinite(array)]
    for invalid_value in invalid_values[:1]:
        require_contract(False, component, f"{label} must be finite, but contains {invalid_value}")
    return array


def convert_to_numeric_array(value: object) -> Array:
    """Return `value` as an array, or a scalar NaN if it is ragged or not numeric."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    return array if array.dtype.kind in "biuf" else np.array(np.nan)


def validate_records(dataset: kinds.Dataset, records: Sequence[Record]) -> None:
    """Require that `records`, the result of `dataset`, is a sequence of `Record`."""
    validate_type(dataset, records, Sequence, "records()")
    for record in records:
        validate_type(dataset, record, Record, "each item of records()")


def validate_unique_ids(dataset: kinds.Dataset, records: Sequence[Record]) -> None:
    """Require that no two `records` of `dataset` have the same id."""
    ids: set[str] = set()
    for record in records:
        require_contract(
            record.id not in ids, dataset, f"ids must be unique: '{record.id}' repeats"
        )
        ids.add(record.id)


def load_validated_records(dataset: kinds.Dataset) -> list[Record]:
    """Return the records of `dataset`, or raise `PluginError` if they are invalid."""
    try:
        records = dataset.records()
    except FexframeError, OSError:
        raise
    except (Exception, SystemExit) as error:
        message = f"{_format_name(dataset)} failed in records(): {format_error(error)}"
        raise PluginError(message) from error
    validate_records(dataset, records)
    validate_unique_ids(dataset, records)
    log_labels(records)
    return list(records)


def preprocess_validated_mesh(preprocessor: kinds.Preprocessor, mesh: Mesh) -> Mesh:
    """Return the result of `preprocessor` on `mesh`."""
    result = preprocessor.clean(mesh)
    validate_type(preprocessor, result, Mesh, "clean()")
    return result


def locate_validated_landmarks(landmarker: kinds.Landmarker, mesh: Mesh) -> Landmarks:
    """Return the 17 (3,) points that `landmarker` detects on `mesh`."""
    return _validate_landmarks(landmarker, landmarker.locate(mesh), "locate()")


def locate_validated_contours(landmarker: kinds.Landmarker, mesh: Mesh) -> Landmarks:
    """Return the 17 landmarks of `mesh`, then any iBUG-68 points that `landmarker` detects."""
    if not isinstance(landmarker, kinds.ContourLandmarker):
        return locate_validated_landmarks(landmarker, mesh)
    points = landmarker.locate_with_contours(mesh)
    return _validate_landmarks(landmarker, points, "locate_with_contours()", with_contours=True)


def _validate_landmarks(
    landmarker: object, landmarks: Landmarks, label: str, *, with_contours: bool = False
) -> Landmarks:
    validate_type(landmarker, landmarks, Mapping, label)
    contour_names = [name for name in landmarks if with_contours and str(name).startswith("ibug_")]
    names = [*LANDMARKS, *contour_names]
    for name in names:
        contract = f"{label} must return all 17 landmarks, but '{name}' is missing"
        require_contract(name in landmarks, landmarker, contract)
        validate_array(landmarker, landmarks[name], (3,), f"{label}['{name}']")
    return dict(zip(names, stack_landmarks(landmarks, names), strict=True))


def locate_validated_eyes(finder: kinds.EyeFinder, photo: Array) -> Array:
    """Return the (2, 2) pixel coordinates of the eyes that `finder` detects in `photo`."""
    eyes = validate_array(finder, finder.eyes(photo), (2, 2), "eyes()").astype(np.float64)
    # Swapped eyes would rotate the portrait by 180 degrees.
    contract = f"eyes() must return (column, row) pairs, leftmost first, not {eyes.tolist()}"
    require_contract(eyes[0, 0] < eyes[1, 0], finder, contract)
    return eyes


def compute_validated_match(matcher: kinds.Matcher, source: Registered, target: Face) -> Registered:
    """Return the registration of `source` to `target` by `matcher`, with a boolean mask."""
    result, vertex_count = matcher.match(source, target), len(source.vertices)
    validate_type(matcher, result, Registered, "match()")
    validate_array(matcher, result.vertices, (vertex_count, 3), "match().vertices")
    supported = validate_array(matcher, result.supported, (vertex_count,), "match().supported")
    return attrs.evolve(result, face=target, supported=np.asarray(supported, bool))


def compute_validated_alignment(aligner: kinds.Aligner, shapes: Array) -> Array:
    """Return (scans, n, 3) `shapes` transformed by the fitted `aligner`."""
    return validate_array(aligner, aligner.transform(shapes), shapes.shape, "transform()")


def compute_validated_basis(
    decomposer: kinds.Decomposer, rows: Array, labels: Sequence[str]
) -> Basis:
    """Return the basis that `decomposer` fits to (samples, d) `rows` and their `labels`."""
    basis = decomposer.decompose(rows, labels)
    validate_type(decomposer, basis, Basis, "decompose()")
    validate_array(decomposer, basis.components, (None, rows.shape[1]), "decompose().components")
    return basis


def render_validated_image(renderer: kinds.Renderer, mesh: Mesh, view: View) -> Image:
    """Return the (height, width, channels) float32 image of `mesh` in `view` from `renderer`."""
    image = validate_array(
        renderer, renderer.render(mesh, view), (*view.mask.shape, None), "render()"
    )
    return image.astype(np.float32, copy=False)


def compute_validated_features(descriptor: kinds.Descriptor, samples: Sequence[Sample]) -> Array:
    """Return the (samples, features) output of the fitted `descriptor` for `samples`."""
    features = descriptor.transform(samples)
    return validate_array(descriptor, features, (len(samples), None), "transform()")


def compute_validated_scores(
    classifier: kinds.Classifier, features: Array, class_count: int
) -> Array:
    """Return the (samples, `class_count`) scores of the fitted `classifier` for `features`."""
    shape = len(features), class_count
    scores = classifier.scores(features)
    array = validate_array(classifier, scores, shape, "scores()", allow_infinite=True)
    return array.astype(np.float64, copy=False)


def list_validated_expressions(animator: kinds.Animator) -> list[str]:
    """Return the expression names of `animator`, of which there is at least one."""
    names = animator.expressions()
    items = [] if names is None or isinstance(names, str) else list(names)
    is_valid = items and all(isinstance(name, str) for name in items)
    require_contract(
        is_valid, animator, f"expressions() must list at least one name, not {names!r}"
    )
    return items


def animate_validated_mesh(
    animator: kinds.Animator,
    neutral: Registered,
    expression: str,
    intensity: float,
    reference_mesh: Mesh | None = None,
) -> Mesh:
    """Return `neutral` posed by `animator` in `expression` at `intensity`.

    The result must have the triangles of `reference_mesh`, if that is given.
    """
    mesh = animator.animate(neutral, expression, intensity)
    validate_type(animator, mesh, Mesh, "animate()")
    require_contract(
        reference_mesh is None or np.array_equal(mesh.triangles, reference_mesh.triangles),
        animator,
        f"animate() must return meshes of one topology, but '{expression}' at {intensity} differs",
    )
    return mesh


def compute_validated_metric(metric: kinds.Metric, trials: Trials) -> float:
    """Return the value of `metric` on `trials`."""
    value = metric.compute(trials)
    contract = f"compute() must return one number, not {type(value).__name__}"
    require_contract(isinstance(value, Real), metric, contract)
    return float(value)


def validate_measurements(study: object, values: object) -> dict[str, float]:
    """Return `values`, the result of the method `measure` of `study`, as floats by name."""
    contract = "measure() must return a dict of numbers by name"
    require_contract(isinstance(values, Mapping), study, f"{contract}, not {type(values).__name__}")
    assert isinstance(values, Mapping)
    for name, value in values.items():
        is_valid = isinstance(name, str) and isinstance(value, Real | np.bool_)
        require_contract(is_valid, study, f"{contract}, not {name!r}: {type(value).__name__}")
        is_reserved = name in ("id", "expression", "failed")
        require_contract(not is_reserved, study, f"measure() cannot return the column '{name}'")
    return {name: float(value) for name, value in values.items()}


def _format_name(component: object) -> str:
    cls = type(component)
    name, origin = get_registry().get_registered_name(cls), get_class_origin(cls)
    return f"'{name}'" if name.startswith(f"{origin}:") else f"'{name}' ({origin})"

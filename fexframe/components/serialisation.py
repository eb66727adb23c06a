"""Converts fitted components to and from dicts, lists and arrays, without pickle.

A fitted attrs field is stored under its `metadata["stored_as"]`, or else under its name.
"""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from fexframe.components.options import (
    convert_strings,
    find_missing_methods,
    is_component,
    unstructure_options,
)
from fexframe.components.structuring import structure_options
from fexframe.data import Basis, Template
from fexframe.errors import FexframeError
from fexframe.io.templates import deserialise_template, serialise_template
from fexframe.kinds import KINDS
from fexframe.registry.discovery import get_registry


def declare_fitted_field(stored_as: str | None = None) -> Any:
    """Return an attrs field that `fit` sets, with the key `stored_as` in a stored pipeline."""
    metadata = {"stored_as": stored_as} if stored_as else {}
    return attrs.field(init=False, repr=False, metadata=metadata)


def serialise_options(value: object) -> Any:
    """Return the options of the component or settings `value`, with paths as strings."""
    return convert_strings(unstructure_options(value))


def find_code_references(content: object) -> list[str]:
    """Return the `file.py:Class` references that deserialising `content` could execute."""
    if isinstance(content, dict):
        return find_code_references(list(content.values()))
    if isinstance(content, list):
        return [reference for item in content for reference in find_code_references(item)]
    return [content] if isinstance(content, str) and ".py:" in content else []


def serialise_component(value: Any) -> Any:
    """Return `value`, a fitted component or a part of its state, as a `Format` can store it."""
    if isinstance(value, Basis):
        return {"basis": attrs.astuple(value, recurse=False)}
    if isinstance(value, Template):
        return {"template": serialise_template(value)}
    if is_component(value):
        return {
            "kind": _infer_kind(type(value)),
            "options": serialise_options(value),
            "state": {key: serialise_component(item) for key, item in _get_state(value).items()},
        }
    if isinstance(value, list | tuple):
        return {
            "tuple" if isinstance(value, tuple) else "list": list(map(serialise_component, value))
        }
    if isinstance(value, Mapping):
        return {"dict": [list(map(serialise_component, pair)) for pair in value.items()]}
    if value is None or isinstance(value, np.ndarray | np.generic | str | int | float):
        return value
    raise FexframeError(
        "fitted state must consist of arrays, numbers, strings, containers and components, "
        f"but contains a {type(value).__name__}, which would require pickle"
    )


def deserialise_component(value: Any) -> Any:
    """Return the object that `serialise_component` converted to `value`."""
    match value:
        case {"basis": [origin, components, variances, groups]}:
            return Basis(origin, components, variances, tuple(groups))
        case {"template": table}:
            return deserialise_template(table)
        case {"kind": kind, "options": options, "state": state}:
            component: object = structure_options(options, KINDS[kind], "the pipeline")
            fields = _get_fields_by_key(type(component))
            for key, item in state.items():
                name = fields[key].name if key in fields else key
                object.__setattr__(component, name, deserialise_component(item))
            return component
        case {"tuple": items}:
            return tuple(map(deserialise_component, items))
        case {"list": items}:
            return list(map(deserialise_component, items))
        case {"dict": pairs}:
            return {deserialise_component(key): deserialise_component(item) for key, item in pairs}
    return value


def _get_fields_by_key(cls: type) -> dict[str, attrs.Attribute[Any]]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.metadata.get("stored_as", field.name): field for field in fields}


def _get_state(component: Any) -> dict[str, Any]:
    """Return by stored key the fitted attributes, and the options that are components."""
    if not attrs.has(type(component)):
        return dict(vars(component))
    return {
        key: getattr(component, field.name)
        for key, field in _get_fields_by_key(type(component)).items()
        if hasattr(component, field.name)
        and (not field.init or _contains_component(getattr(component, field.name)))
    }


def _contains_component(value: object) -> bool:
    return any(map(is_component, value if isinstance(value, list | tuple) else [value]))


def _infer_kind(cls: type) -> str:
    """Prefer the registered kind, because aligners and descriptors have the same methods."""
    compatible_kinds = [kind for kind in KINDS if not find_missing_methods(cls, kind)]
    name = get_registry().get_registered_name(cls)
    entries = (entry for entry in get_registry().entries if entry.component.name == name)
    return next((entry.kind for entry in entries if entry.load() is cls), compatible_kinds[0])

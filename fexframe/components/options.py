"""Reads, copies and compares the options of components and settings."""

import annotationlib
import copy
import functools
import re
import types
import typing
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import attrs

from fexframe.errors import PluginError
from fexframe.kinds import KINDS
from fexframe.registry.discovery import get_registry
from fexframe.registry.file_loader import get_class_namespace

KIND_BY_PROTOCOL = {protocol: kind for kind, protocol in KINDS.items()}
_NON_COMPONENT_TYPES = PurePath, re.Pattern  # each has a `match` method


def map_leaves(function: Callable[[Any], object], value: object) -> Any:
    """Return the nested mappings and sequences `value` with `function` applied to each leaf."""
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(function, item) for item in value]
    return function(value)


def iterate_strings(value: object) -> Iterator[str]:
    """Yield the string leaves of the nested mappings and sequences `value`."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iterate_strings(item)


def convert_strings(value: object, string_type: type[str] = str) -> Any:
    """Return the nested `value` with every string and path converted to `string_type`."""
    return map_leaves(
        lambda leaf: string_type(leaf) if isinstance(leaf, str | Path) else leaf, value
    )


def unstructure_options(value: object) -> Any:
    """Return `value` as plain data that includes every default. Paths stay `Path` objects."""
    return map_leaves(_unstructure_object, value)


def _unstructure_object(value: object) -> object:
    table = {"use": get_registry().get_registered_name(type(value))} if is_component(value) else {}
    if not attrs.has(type(value)):
        return table or value
    options = _get_init_arguments(type(value), value)
    return table | unstructure_options({k: item for k, item in options.items() if item is not None})


def clone_unfitted[T](component: T) -> T:
    """Return an unfitted copy of `component`, and of its nested components, with equal options."""
    cls: Any = type(component)
    if cls in (list, tuple):
        return typing.cast(T, cls(map(clone_unfitted, typing.cast(list[Any], component))))
    if not is_component(component):
        return component
    if not attrs.has(cls):  # options and fitted state are indistinguishable
        return copy.deepcopy(component)
    options = _get_init_arguments(cls, component)
    return typing.cast(T, cls(**{key: clone_unfitted(item) for key, item in options.items()}))


def make_equality_key(value: object) -> object:
    """Return a hashable key of the type and options of `value`. Files compare by path."""
    if attrs.has(type(value)) or is_component(value):
        return type(value), make_equality_key(get_option_values(value))
    if isinstance(value, Mapping):
        return frozenset((key, make_equality_key(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(make_equality_key, value))
    return value if isinstance(value, Hashable) else _IdentityKey(value)


@attrs.frozen
class _IdentityKey:
    """Compares by `id`, and holds a reference so that the id is not reused."""

    value: object = attrs.field(eq=id)


def extract_base_settings[T](base: type[T], settings: object) -> T:
    """Return an instance of the class `base` with its fields copied from `settings`."""
    return base(**_get_init_arguments(base, settings))


def _get_init_arguments(cls: type, instance: object) -> dict[str, Any]:
    return {field.alias: getattr(instance, field.name) for field in get_option_fields(cls)}


def get_option_values(component: object) -> object:
    """Return the options of `component`, or its whole state if it is not an attrs instance."""
    if not attrs.has(cls := type(component)):
        return component.__getstate__()
    return {field.name: getattr(component, field.name) for field in get_option_fields(cls)}


def get_option_fields(cls: type) -> list[attrs.Attribute[Any]]:
    """Return the attrs fields of `cls` that its constructor accepts."""
    return [field for field in attrs.fields(cls) if field.init] if attrs.has(cls) else []


def resolve_option_type(cls: type, field: attrs.Attribute[Any]) -> Any:
    """Return the type of `field` in `cls`. Other annotations may be unresolvable at run time."""
    get_annotations = functools.partial(
        annotationlib.get_annotations, format=annotationlib.Format.STRING
    )
    owner = next((base for base in cls.__mro__ if field.name in get_annotations(base)), cls)
    namespace = types.SimpleNamespace(__annotations__={"option": field.type or Any})
    try:
        type_hints = typing.get_type_hints(namespace, get_class_namespace(owner))
        return resolve_type_alias(type_hints["option"])
    except NameError as error:
        raise PluginError(f"{cls.__name__}.{field.name} has an unknown type: {error}") from error


def resolve_type_alias(annotation: Any) -> Any:
    """Return the type that a `type` statement names, or any other `annotation` unchanged."""
    while isinstance(annotation, typing.TypeAliasType):
        annotation = annotation.__value__
    return annotation


def is_component(value: object) -> bool:
    """Return whether `value` has all methods of at least one kind."""
    cls: type = type(value)
    return _is_component_class(cls)


@functools.lru_cache(maxsize=256)
def _is_component_class(cls: type) -> bool:
    return any(not find_missing_methods(cls, kind) for kind in KINDS)


def find_missing_methods(cls: type, kind: str) -> list[str]:
    """Return the names of the methods that `kind` requires and `cls` lacks."""
    members = vars(KINDS[kind]).items()
    names = [name for name, member in members if callable(member) and not name.startswith("_")]
    return [
        name for name in names if issubclass(cls, _NON_COMPONENT_TYPES) or not hasattr(cls, name)
    ]

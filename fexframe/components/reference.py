"""Lists components, and describes their options from their docstrings."""

import inspect
import json
import re
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from fexframe import hookspecs
from fexframe.components.options import (
    KIND_BY_PROTOCOL,
    find_missing_methods,
    get_option_fields,
    resolve_option_type,
    resolve_type_alias,
    unstructure_options,
)
from fexframe.components.structuring import SCALAR_DESCRIPTIONS
from fexframe.errors import ConfigError, format_suggestion
from fexframe.kinds import KINDS, PLURALS
from fexframe.registry.discovery import Entry, get_registry, load_class

_ATTRIBUTES_SECTION = re.compile(r"^Attributes:\n((?: .*\n?)*)", re.MULTILINE)
_ATTRIBUTE_ENTRY = re.compile(r"^    (\w+): (.*(?:\n     .*)*)", re.MULTILINE)


@attrs.frozen
class Option:
    """One key of a config. `default` is a TOML value, "required" or "unset"."""

    key: str
    type_description: str
    default: str
    doc: str


def list_components(kind: str | None = None) -> list[Entry]:
    """Return the entries of `kind`, or of all kinds in pipeline order, importing no class."""
    entries = [entry for entry in get_registry().entries if kind in (None, entry.kind)]
    return sorted(entries, key=lambda entry: (list(KINDS).index(entry.kind), entry.component.name))


def get_component_name(component: object) -> str:
    """Return the value of `use` that names the class of `component`."""
    return get_registry().get_registered_name(type(component))


def resolve_component_name(name: str) -> tuple[str, str]:
    """Return the kind and `use` of `name`: "[KIND/]NAME" or "[KIND/]my_file.py:MyClass"."""
    kind, _, use = name.partition("/")
    if kind in KINDS and use and not Path(name.rpartition(":")[0]).is_file():
        return kind, use
    if ".py:" in name:
        kinds = _infer_kinds(load_class("plugin", name))
    else:
        kinds = sorted({entry.kind for entry in list_components() if entry.component.name == name})
        if not kinds:
            known_pairs = {(entry.kind, entry.component.name) for entry in list_components()}
            hint = format_suggestion(
                name, {"/".join(pair) if use else pair[1] for pair in known_pairs}
            )
            raise ConfigError(
                f"no component is named '{name}'; {hint}{get_registry().failure_suffix}"
            )
    if len(kinds) > 1:
        alternatives = " or ".join(f"{kind}/{name}" for kind in kinds)
        raise ConfigError(f"'{name}' is ambiguous; use {alternatives}")
    return kinds[0], name


def get_description(cls: type) -> str:
    """Return the docstring of `cls` without its `Attributes:` section."""
    return _ATTRIBUTES_SECTION.sub("", inspect.cleandoc(cls.__doc__ or "")).strip()


def list_options(cls: type) -> list[Option]:
    """Return the options of `cls`. The keys of nested tables are dotted."""
    return list(_iterate_options(cls, "", None))


def _infer_kinds(cls: type) -> list[str]:
    kinds = [kind for kind in KINDS if not find_missing_methods(cls, kind)]
    if not kinds:
        raise ConfigError(f"{cls.__name__} implements no kind; prefix its file with KIND/")
    if "study" in kinds:  # its `measure` method does not make it a measurement
        return ["study"]
    # An aligner and a descriptor have methods of the same names.
    return [
        kind for kind in kinds if kind != ("aligner" if hasattr(cls, "needs") else "descriptor")
    ]


def _iterate_options(cls: type, prefix: str, defaults: object) -> Iterator[Option]:
    descriptions = {
        name: " ".join(text.split())
        for base in reversed(cls.__mro__)
        for section in _ATTRIBUTES_SECTION.findall(inspect.cleandoc(base.__doc__ or ""))
        for name, text in _ATTRIBUTE_ENTRY.findall(section)
    }
    for field in get_option_fields(cls):
        key, doc = prefix + field.alias, descriptions.get(field.name)
        option_type = resolve_option_type(cls, field)
        default = _get_default(field) if defaults is None else getattr(defaults, field.name)
        if table_classes := list(filter(attrs.has, _get_union_members(option_type))):
            default_text = "" if attrs.has(type(default)) else _format_value(default)
            doc = doc or get_description(table_classes[0]).partition("\n")[0]
            yield Option(key, "a table", default_text, doc)
            nested_defaults = None if default_text else default
            yield from _iterate_options(table_classes[0], f"{key}.", nested_defaults)
        else:
            doc = doc or _get_hook_description(option_type)
            yield Option(key, _format_type(option_type), _format_value(default), doc)


def _get_hook_description(option_type: Any) -> str:
    """Return the docstring of the hook for `option_type`, if that is a kind."""
    if option_type not in KIND_BY_PROTOCOL:
        return ""
    hook = getattr(hookspecs, f"fexframe_{PLURALS[KIND_BY_PROTOCOL[option_type]]}")
    return inspect.getdoc(hook) or ""


def _get_default(field: attrs.Attribute[Any]) -> object:
    if "default" in field.metadata:
        return field.metadata["default"]
    default: Any = field.default
    if not hasattr(default, "factory"):
        return default
    return None if default.takes_self else default.factory()


def _get_union_members(option_type: Any) -> list[Any]:
    alternatives = (
        typing.get_args(option_type) if isinstance(option_type, types.UnionType) else [option_type]
    )
    return [resolve_type_alias(member) for member in alternatives if member is not types.NoneType]


def _format_type(option_type: Any) -> str:
    origin, arguments = typing.get_origin(option_type), typing.get_args(option_type)
    if _get_union_members(option_type) != [option_type]:
        return " or ".join(map(_format_type, _get_union_members(option_type)))
    if option_type in KIND_BY_PROTOCOL:
        return f"any {KIND_BY_PROTOCOL[option_type]}"
    if origin is Literal:
        return " or ".join(map(_format_value, arguments))
    if origin in (list, tuple, Sequence):
        items = ["..." if item is ... else _format_type(item) for item in arguments]
        return f"[{', '.join(items)}{'' if origin is tuple else ', ...'}]"
    if origin in (dict, Mapping):
        return f"{{ NAME = {_format_type(arguments[1])} }}"
    names = {**SCALAR_DESCRIPTIONS, Path: "a path", Any: "any value"}
    return names.get(option_type) or getattr(option_type, "__name__", str(option_type))


def _format_value(value: object) -> str:
    if value is attrs.NOTHING or value is None:
        return "unset" if value is None else "required"
    value = unstructure_options(value)
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {_format_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)

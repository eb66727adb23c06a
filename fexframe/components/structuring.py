"""Validates plain config data against type annotations, and builds objects from it."""

import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from fexframe.components.options import (
    KIND_BY_PROTOCOL,
    find_missing_methods,
    get_option_fields,
    resolve_option_type,
    resolve_type_alias,
)
from fexframe.errors import ConfigError, FexframeError, PluginError, format_error, format_suggestion
from fexframe.kinds import Needs
from fexframe.registry.discovery import load_class

Table = dict[str, Any]

SCALAR_DESCRIPTIONS: dict[type, str] = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
}


class CommandLineText(str):
    """A string from the command line. As a path, it is relative to the working directory."""


def merge_config(base: Mapping[str, Any], patch: Mapping[str, Any]) -> Table:
    """Return `base` recursively updated by `patch`. A changed `use` discards the old options."""
    if "use" in patch and "use" in base and patch["use"] != base["use"]:
        return dict(patch)
    merged = dict(base)
    for key, value in patch.items():
        base_value = {"use": base[key]} if isinstance(base.get(key), str) else base.get(key)
        are_tables = isinstance(value, Mapping) and isinstance(base_value, Mapping)
        merged[key] = merge_config(base_value, value) if base_value and are_tables else value
    return merged


def structure_options[T](
    value: object, expected_type: type[T], key_path: str = "", base_directory: Path = Path()
) -> T:
    """Return the plain data `value` as an `expected_type`, or raise `ConfigError`.

    Errors name `key_path`, the dotted key of `value`. Paths are relative to `base_directory`.
    """
    result: T = _Structurer(base_directory).structure_value(value, expected_type, key_path)
    return result


@attrs.frozen
class _Structurer:
    """Traverses common types so that errors name their key, and delegates others to cattrs."""

    base_directory: Path

    def structure_value(self, value: Any, expected_type: Any, key_path: str) -> Any:
        expected_type = resolve_type_alias(expected_type)
        origin, arguments = typing.get_origin(expected_type), typing.get_args(expected_type)
        if expected_type in KIND_BY_PROTOCOL:
            return self._structure_component(value, KIND_BY_PROTOCOL[expected_type], key_path)
        if origin is types.UnionType:
            return self._structure_union(value, arguments, key_path)
        if origin is Literal and value not in arguments:
            hint = format_suggestion(str(value), map(str, arguments))
            raise ConfigError(f"{key_path} cannot be {value!r}; {hint}")
        if expected_type in SCALAR_DESCRIPTIONS:
            return _structure_scalar(value, expected_type, key_path)
        if expected_type is Path:
            return self._structure_path(value, key_path)
        if attrs.has(expected_type):
            if isinstance(value, expected_type):
                return value
            return self._structure_instance(value, expected_type, key_path)
        if origin in (list, tuple, Sequence):
            return self._structure_sequence(value, origin, arguments, key_path)
        if origin in (dict, Mapping):
            return {
                key: self.structure_value(item, arguments[1], f"{key_path}.{key}")
                for key, item in _require_table(value, key_path).items()
            }
        import cattrs  # deferred, to keep `fexframe plugins` fast

        try:
            return cattrs.structure(value, expected_type)
        except Exception as error:
            reason = cattrs.transform_error(error, path=key_path)[0]
            raise ConfigError(f"{key_path} cannot be {value!r}: {reason}") from error

    def _structure_sequence(
        self, value: Any, origin: Any, item_types: tuple[Any, ...], key_path: str
    ) -> Any:
        is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        items = list(value) if is_sequence else [value]
        if origin is not tuple or item_types[-1] is ...:
            item_types = item_types[:1] * len(items)
        elif len(items) != len(item_types):
            raise ConfigError(f"{key_path} must be a list of {len(item_types)}, not {value!r}")
        items = [
            self.structure_value(item, item_types[index], f"{key_path}[{index}]")
            for index, item in enumerate(items)
        ]
        return items if origin is list else tuple(items)

    def _structure_path(self, value: Any, key_path: str) -> Path:
        directory = Path() if isinstance(value, CommandLineText) else self.base_directory
        text = str(value) if isinstance(value, Path) else _structure_scalar(value, str, key_path)
        return (directory / Path(text.replace("\\", "/")).expanduser()).absolute()

    def _structure_union(self, value: Any, member_types: tuple[Any, ...], key_path: str) -> Any:
        if value is None and types.NoneType in member_types:
            return None
        errors = []
        for member_type in member_types:
            try:
                if member_type is not types.NoneType:
                    return self.structure_value(value, member_type, key_path)
            except ConfigError as error:
                errors.append(error)
        raise errors[0]

    def _structure_component(self, value: Any, kind: str, key_path: str) -> Any:
        if isinstance(value, type):
            name = value.__name__
            raise ConfigError(
                f"{key_path} must be an instance, not the class {name}; pass {name}()"
            )
        if not find_missing_methods(type(value), kind):
            return value
        options = dict(
            _require_table({"use": value} if isinstance(value, str) else value, key_path)
        )
        if "use" not in options:
            raise ConfigError(f'{key_path} must name a {kind}, as in {{ use = "NAME" }}')
        raw_use = options.pop("use")  # a CommandLineText until it is structured
        use = _structure_scalar(raw_use, str, f"{key_path}.use")
        cls = load_class(
            kind, str(self._structure_path(raw_use, key_path)) if ".py:" in use else use
        )
        if missing_methods := find_missing_methods(cls, kind):
            raise PluginError(f"'{use}' is not a {kind}: it has no method {missing_methods[0]}()")
        if options and not attrs.has(cls):
            raise PluginError(
                f"'{use}' is not an attrs class, so it has no option '{min(options)}'"
            )
        component = self._structure_instance(options, cls, key_path)
        if kind == "descriptor" and not isinstance(getattr(component, "needs", None), Needs):
            raise PluginError(f"'{use}' is not a descriptor: its `needs` must be a fexframe.Needs")
        return component

    def _structure_instance(self, value: Any, cls: Any, key_path: str) -> Any:
        fields = {field.alias: field for field in get_option_fields(cls)}
        prefix = f"{key_path}." if key_path else ""
        options = {}
        for key, item in _require_table(value, key_path).items():
            if key not in fields:
                raise ConfigError(f"unknown key '{prefix}{key}'; {format_suggestion(key, fields)}")
            if isinstance(item, Mapping) and "use" not in item:
                item = merge_config(fields[key].metadata.get("default", {}), item)
            option_type = resolve_option_type(cls, fields[key])
            options[key] = self.structure_value(item, option_type, prefix + key)
        for key, field in fields.items():
            if key not in options and field.default is attrs.NOTHING:
                raise ConfigError(f"'{prefix}{key}' must be set")
        try:
            return cls(**options)
        except FexframeError:
            raise
        except (TypeError, ValueError) as error:
            reason = error.args[0] if error.args else format_error(error)
            raise ConfigError(f"{key_path or 'the config'}: {reason}") from error


def _require_table(value: object, key_path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{key_path} must be a table, not {value!r}")
    return value


def _structure_scalar(value: Any, expected_type: Any, key_path: str) -> Any:
    """Convert `value` strictly; cattrs would convert "no" to True and 2.5 to 2."""
    accepted_type: Any = {int: numbers.Integral, float: numbers.Real}.get(
        expected_type, expected_type
    )
    if not isinstance(value, accepted_type) or isinstance(value, bool) != (expected_type is bool):
        raise ConfigError(f"{key_path} must be {SCALAR_DESCRIPTIONS[expected_type]}, not {value!r}")
    return expected_type(value)

"""Computes cache keys from all inputs that a result depends on."""

import sys
from pathlib import Path

import attrs

from fexframe.cache.code_digests import compute_code_digest, compute_core_digest
from fexframe.components.options import get_option_values, is_component, iterate_strings, map_leaves
from fexframe.digests import digest
from fexframe.errors import FexframeError, PluginError
from fexframe.registry.data_files import find_named_paths
from fexframe.registry.file_loader import get_class_namespace
from fexframe.registry.library_versions import get_library_versions


def make_cache_key(stage: str, *inputs: object) -> str:
    """Return a hash of the `stage` name, its `inputs`, and fexframe's code and libraries.

    An input is a plain value, an array, a path (hashed by content), another key, or a component
    (hashed by its options, its package's source and its libraries).
    """
    return _make_key(stage, inputs, matching_only=False)


def make_matching_key(stage: str, *inputs: object) -> str:
    """Return a key of `stage` and `inputs` that omits code above matching, such as studies."""
    return _make_key(stage, inputs, matching_only=True)


def _make_key(stage: str, inputs: object, *, matching_only: bool) -> str:
    code_digests = compute_core_digest(matching_only=matching_only), get_library_versions()
    try:
        return digest(stage, code_digests, map_leaves(_fingerprint_object, inputs))
    except TypeError as error:
        raise PluginError(
            f"a component's options must be plain values, arrays, paths or components: {error}"
        ) from error


def _fingerprint_object(value: object) -> object:
    if isinstance(value, Path):
        if not value.exists():
            raise FexframeError(f"{value} does not exist")
        return value
    cls: type = type(value)
    if attrs.has(cls) or is_component(value):
        code_digests = [
            compute_code_digest(base) for base in cls.__mro__ if not _is_stdlib_class(base)
        ]
        options = get_option_values(value)
        named_files = _find_option_files(options, cls) if is_component(value) else []
        return [
            cls.__qualname__,
            code_digests,
            map_leaves(_fingerprint_object, options),
            named_files,
        ]
    return value


def _find_option_files(options: object, cls: type) -> list[Path]:
    """Return the paths that string options name, in the working directory or beside `cls`."""
    module_file = get_class_namespace(cls).get("__file__")
    directories = [Path.cwd(), Path(module_file).parent] if module_file else [Path.cwd()]
    return [
        path for name in iterate_strings(options) for path in find_named_paths(name, directories)
    ]


def _is_stdlib_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in sys.stdlib_module_names

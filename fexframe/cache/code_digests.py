"""Hashes the source of classes, and verifies that workers run the same source."""

import functools
import inspect
import pickle
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

import cloudpickle

from fexframe.digests import digest
from fexframe.errors import PluginError
from fexframe.registry.file_loader import get_class_namespace, get_source_file
from fexframe.registry.library_versions import is_external_dependency
from fexframe.registry.source_digest import SourceSet, find_module_paths, is_installed

_CORE_PACKAGES = ("fexframe", "fexframe_plugins")
_EXCLUDED_FROM_ALL_KEYS = frozenset({"fexframe.cli", "fexframe.scaffold", "fexframe.testing"})
# The layers above `matching` in the import contract. Unlisted packages are hashed.
_EXCLUDED_FROM_MATCHING_KEYS = frozenset(
    {
        "fexframe.animation",
        "fexframe.classification",
        "fexframe.demonstration",
        "fexframe.gallery",
        "fexframe.inspection",
        "fexframe.landmarks",
        "fexframe.morphometrics",
        "fexframe.recognition",
        "fexframe.shape_models",
        "fexframe.studies",
        "fexframe_plugins.measurements",
        "fexframe_plugins.metrics",
        "fexframe_plugins.studies",
    }
)

_module_digests_by_class: dict[type, dict[str, str]] = {}


@functools.cache
def compute_core_digest(*, matching_only: bool) -> str:
    """Hash fexframe and its bundled plugins, or if `matching_only` the part that matching runs."""
    excluded = _EXCLUDED_FROM_ALL_KEYS | (
        _EXCLUDED_FROM_MATCHING_KEYS if matching_only else frozenset()
    )
    paths = {
        f"{package}.{path.name}": path
        for package in _CORE_PACKAGES
        for directory in find_module_paths(package)
        for path in directory.iterdir()
        if path.name != "__pycache__"
    }
    return digest({name: _hash_path(path) for name, path in paths.items() if name not in excluded})


_hash_path = functools.cache(digest)


@functools.cache
def compute_code_digest(cls: type) -> str:
    """Hash the source of `cls`. The digest is valid only in this process if the source is stale."""
    package = cls.__module__.partition(".")[0]
    if package in _CORE_PACKAGES:
        return cls.__module__  # every key already includes the core digest
    file = get_source_file(cls)
    paths = [file] if file else find_module_paths(package)
    if not paths or "<locals>" in cls.__qualname__:
        sources = SourceSet.from_paths(_find_notebook_dependencies(cls))
        source_digest, is_persistent = digest(sources.hash_files(), _pickle_class(cls)), False
    else:
        sources, source_digest, edited_files = _read_sources(tuple(filter(Path.exists, paths)))
        # A single-file plugin is executed again after any change to it or to its data files.
        reloaded_files = SourceSet((file,), frozenset()).find_edited_files() if file else set()
        is_persistent = not edited_files - reloaded_files
    sent_by_value = paths if file or package == "__main__" else []
    # An extension module's file name has a platform tag after the module name.
    names = [root.name.partition(".")[0] for root in sources.roots if root not in sent_by_value]
    _module_digests_by_class[cls] = {name: _get_current_digest(name) for name in names}
    return source_digest + cls.__module__ + ("" if is_persistent else _get_class_nonce(cls))


def clear_source_digests() -> None:
    """Discard memoised digests. Call it only at the start of a public function."""
    for cached_function in (compute_code_digest, _read_sources, _get_current_digest):
        cached_function.cache_clear()
    _module_digests_by_class.clear()


def get_expected_digests(classes: Iterable[type]) -> dict[str, str]:
    """Return the digest, by name, of each module that a worker imports for `classes`."""
    return {
        name: module_digest
        for cls in classes
        for name, module_digest in _module_digests_by_class.get(cls, {}).items()
    }


def has_expected_code(expected_digests: Mapping[str, str]) -> bool:
    """Return whether this worker's modules match `expected_digests`.

    Raise if the files on disk differ too, since restarting the worker would not help.
    """
    stale_names = [
        name
        for name, module_digest in expected_digests.items()
        if _get_initial_digest(name) not in (module_digest, "")
    ]
    for name in stale_names:
        if _hash_module(name) != expected_digests[name]:
            raise PluginError(f"module '{name}' was edited during the run, or differs on a worker")
    return not stale_names


@functools.cache
def _read_sources(paths: tuple[Path, ...]) -> tuple[SourceSet, str, set[Path]]:
    sources = SourceSet.from_paths(paths)
    return sources, sources.hash_files_and_versions(), sources.find_edited_files()


def _find_notebook_dependencies(cls: type) -> tuple[Path, ...]:
    """Return the paths of the uninstalled modules that the namespace of `cls` imports."""
    module_names = {
        value.__name__ if inspect.ismodule(value) else str(value.__module__)
        for value in get_class_namespace(cls).values()
        if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    }
    names = sorted(filter(is_external_dependency, {name.split(".")[0] for name in module_names}))
    return tuple(
        path for name in names for path in find_module_paths(name) if not is_installed(path)
    )


def _pickle_class(cls: type) -> str:
    """Return the pickle of `cls`, which has no source file, and of the globals that it uses."""
    try:
        return str(cloudpickle.dumps(cls).hex())
    except TypeError, pickle.PicklingError:
        return secrets.token_hex()


@functools.cache
def _get_class_nonce(cls: type) -> str:
    """Return a random string that limits a key to the lifetime of `cls`."""
    return secrets.token_hex()


def _hash_module(name: str) -> str:
    paths = find_module_paths(name)
    return SourceSet(tuple(paths), frozenset()).hash_files() if paths else ""


_get_current_digest = functools.cache(_hash_module)
_get_initial_digest = functools.cache(_hash_module)  # never cleared

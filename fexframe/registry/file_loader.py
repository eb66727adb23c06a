"""Loads the classes of a plugin that is one Python file, named as "my_file.py:MyClass"."""

import sys
import threading
import types
from pathlib import Path
from typing import Any

from fexframe.errors import PluginError, format_error

_modules: dict[str, types.ModuleType] = {}
_load_lock = threading.RLock()  # reentrant, since a plugin file may load another


def load_classes(path: Path) -> dict[str, type]:
    """Return the classes of the file `path` by name, executing it again if its digest changed."""
    from fexframe.registry.source_digest import SourceSet  # deferred: it imports NumPy

    name = f"fexframe_file_{SourceSet.from_paths([path]).hash_files_and_versions()[:16]}"
    with _load_lock:
        if name not in _modules or _modules[name].__file__ != str(path):
            _modules[name] = _execute_module(name, path, path.read_bytes())
    classes = {
        key: value
        for key, value in vars(_modules[name]).items()
        if isinstance(value, type) and value.__module__ == name
    }
    for cls in classes.values():
        # A new object for each class: cloudpickle omits an attribute identical to a base class's.
        type.__setattr__(cls, "__fexframe_file__", Path(path))
    return classes


def get_source_file(cls: type) -> Path | None:
    """Return the single-file plugin that defines `cls`, or None for an imported class."""
    file = vars(cls).get("__fexframe_file__")
    return Path(file) if file else None


def get_class_origin(cls: type) -> str:
    """Return the single-file plugin that defines `cls`, or else its module name."""
    return str(get_source_file(cls) or cls.__module__)


def get_class_namespace(cls: type) -> dict[str, Any]:
    """Return the globals of the module or single-file plugin that defines `cls`."""
    module = _modules.get(cls.__module__) or sys.modules.get(cls.__module__)
    return vars(module) if module else {}


def _execute_module(name: str, path: Path, source: bytes) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        # Compiled from the text, since a .pyc is stale after an edit within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise PluginError(f"{path} failed to import: {format_error(error)}") from error
    finally:
        # Workers cannot import this module; its removal makes cloudpickle send classes by value.
        del sys.modules[name]
    return module

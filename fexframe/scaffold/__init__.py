"""Generates a plugin package with a working example of its kind, and a test."""

import importlib.util
import keyword
import os
import re
from pathlib import Path
from string import Template

from fexframe.components.reference import list_components
from fexframe.errors import ConfigError
from fexframe.io.outputs import OutputConflictError, OutputFile, format_names
from fexframe.kinds import PLURALS
from fexframe.registry.discovery import check_kind

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def new_plugin(kind: str, name: str, out: str | Path, *, force: bool = False) -> list[Path]:
    """Write a package for the component `name` of `kind` into the directory `out`.

    Return the paths of its files. Existing files are replaced only with `force`.
    """
    module = name.lower().replace("-", "_")
    _validate_names(kind, name, module)
    class_name = "".join(word.capitalize() for word in module.split("_")) + kind.capitalize()
    template_source = (_TEMPLATE_DIRECTORY / f"{kind}.py").read_text("utf-8")
    summary = template_source.partition("\n")[0].strip('".')
    substitutions = {
        "kind": kind,
        "name": name,
        "module": module,
        "cls": class_name,
        "summary": summary,
    }
    substitutions["plural"] = PLURALS[kind]
    contents = {
        Path(out, path): Template(
            (_TEMPLATE_DIRECTORY / template_name).read_text("utf-8")
        ).substitute(substitutions)
        for path, template_name in {
            "pyproject.toml": "pyproject.toml.in",
            "README.md": "README.md.in",
            f"{module}/__init__.py": "hook.py.in",
            f"tests/test_{module}.py": "test.py.in",
        }.items()
    }
    contents[Path(out, module, f"{kind}.py")] = template_source.replace(
        "class Example", f"class {class_name}"
    )
    if not force and (existing_paths := [str(path) for path in contents if os.path.lexists(path)]):
        message = f"{format_names(existing_paths)} exists, so nothing was written"
        raise OutputConflictError(message, "replace files")
    # A source package gets no ledger file.
    outputs = {path: OutputFile(path, force=force) for path in contents}
    for path, output in outputs.items():
        output.write_files({path.name: contents[path]})
    return list(contents)


def _validate_names(kind: str, name: str, module: str) -> None:
    check_kind(kind)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ConfigError(f"name must be a letter, then letters, digits or hyphens, not '{name}'")
    for entry in list_components(kind):
        if entry.component.name == name:
            raise ConfigError(f"{entry.owner} already declares a {kind} named '{name}'")
    existing_spec = importlib.util.find_spec(module)
    if keyword.iskeyword(module) or module == "tests" or (existing_spec and existing_spec.origin):
        raise ConfigError(f"name '{module}' is a Python keyword or module; try my-{name}")

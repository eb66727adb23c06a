"""An MkDocs hook that writes the config, plugin and API references from the code."""

import annotationlib
import ast
import functools
import html
import importlib
import inspect
import itertools
import pprint
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAliasType, is_protocol

import fexframe
from fexframe.components.reference import Option, get_description, list_components, list_options
from fexframe.kinds import PLURALS
from fexframe.matching.settings import MatchSettings
from fexframe.testing import list_checks

_CONFIG_SYNTAX = """\
A study file is TOML. `study` names the study, and the other keys are its settings.

- `use` names a component from the [catalogue](catalogue.md), or `my_file.py:MyClass`. The keys
  beside it are its options. `matcher = "icp"` is short for `matcher = { use = "icp" }`.
- Paths are relative to the file, and in `--set KEY=VALUE` to the working directory. A `--set`
  value is read as TOML, or else as text.
- Each `[sweep.AXIS.LABEL]` patches the settings, after any `--set`, and axes multiply. A patch that
  names another component drops the options of the one that it replaces.
- An unknown key or name stops the run before any work, and the message suggests the closest name.
- A run writes `resolved.toml`, with every default and path filled in. Run that file to repeat it.
"""


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Move each code block's `title` to a caption, because Python-Markdown cannot parse it."""
    return re.sub(r'^(```\w+) title="(.+)"$', r"**`\2`**\n\n\1", markdown, flags=re.MULTILINE)


def on_files(files: Any, config: Any) -> Any:
    from mkdocs.structure.files import File

    pages = {
        "config.md": build_config_page(),
        "catalogue.md": build_catalogue_page(),
        "api.md": build_api_page(),
    }
    for name, page in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(page)))
    return files


def build_config_page() -> Iterator[str]:
    match_options = list_options(MatchSettings)
    yield from ["# Config reference", _CONFIG_SYNTAX, "## Every study"]
    yield "`fexframe match` and the other commands that match scans take these keys in `--set`."
    yield _format_options(match_options)
    for entry in list_components("study"):
        name = entry.component.name
        study_options = [
            option for option in list_options(entry.load()) if option not in match_options
        ]
        yield from [f"## The {name} study", f'`study = "{name}"`', _format_options(study_options)]


def build_catalogue_page() -> Iterator[str]:
    yield "# Plugin catalogue"
    yield "`fexframe plugins NAME` prints these options; `plugins check NAME` runs the checks."
    for kind, plural in PLURALS.items():
        yield f"## {plural.capitalize()}"
        for entry in list_components(kind):
            cls = entry.load()
            yield from [
                f"### {entry.component.name}",
                _escape_text(get_description(cls)),
                _format_options(list_options(cls)),
            ]
        yield f"### Checks of {plural}"
        yield _format_table(
            ["Check", "Requirement"],
            ((f"`{name}`", _escape_text(text)) for name, text in list_checks(kind).items()),
        )


def iterate_exports() -> Iterator[tuple[str, str, Any]]:
    """Yield the module, name and value of each export. `fexframe` shadows its packages."""
    root = Path(fexframe.__file__).parent
    packages = sorted(f"fexframe.{stub.parent.name}" for stub in root.glob("*/__init__.pyi"))
    for name in ["fexframe", "fexframe.kinds", "fexframe.errors", "fexframe.digests", *packages]:
        module = importlib.import_module(name)
        for export in module.__all__:
            value = getattr(module, export)
            if module is fexframe or getattr(fexframe, export, None) is not value:
                yield name, export, value


def iterate_methods(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each public method and property that `cls` itself defines."""
    for name, member in vars(cls).items():
        is_property = isinstance(member, property | functools.cached_property)
        if not name.startswith("_") and (is_property or inspect.isroutine(getattr(cls, name))):
            yield name, getattr(cls, name)


def build_api_page() -> Iterator[str]:
    yield "# API reference"
    yield "Import each name from the module in its heading. Deeper module paths may change."
    for module, group in itertools.groupby(iterate_exports(), key=lambda export: export[0]):
        exports = {name: value for _, name, value in group}
        yield from [f"## {module}", _format_docstring(sys.modules[module])]
        yield ", ".join(f"[`{name}`](#{module}.{name})" for name in exports)
        for name, value in exports.items():
            yield f"### {name} {{#{module}.{name}}}"
            yield from _format_export(name, value)


def _format_export(name: str, value: Any) -> Iterator[str]:
    if inspect.isclass(value):
        bases = ", ".join(base.__name__ for base in value.__bases__ if base is not object)
        has_constructor = "__init__" in vars(value) and not is_protocol(value)
        signature = _format_signature(value) if has_constructor else bases and f"({bases})"
        yield from [_format_code_block(f"class {name}{signature}"), _format_docstring(value)]
        for member_name, member in iterate_methods(value):
            signature = _format_signature(member) if callable(member) else ""
            yield _format_code_block(f"{name}.{member_name}{signature}")
            yield _format_docstring(member)
    elif inspect.isfunction(function := inspect.unwrap(value)):
        yield _format_code_block(name + _format_signature(function))
        yield _format_docstring(function)
    else:
        is_alias = isinstance(value, TypeAliasType)
        text = _shorten_names(pprint.pformat(value.__value__ if is_alias else value, compact=True))
        yield _format_code_block(f"{'type ' if is_alias else ''}{name} = {text}")
        yield _escape_text(_find_attribute_docstring(name, value))


def _find_attribute_docstring(name: str, value: Any) -> str:
    """Return the string literal that follows the definition of `name`, or an empty string."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("fexframe.") and vars(module).get(name) is value:
            for definition, node in itertools.pairwise(ast.parse(inspect.getsource(module)).body):
                match node:
                    case ast.Expr(ast.Constant(str(docstring))):
                        if re.match(rf"(type )?{name}\b", ast.unparse(definition)):
                            return inspect.cleandoc(docstring)
    return ""


def _format_signature(function: Any) -> str:
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    parameters = [value for name, value in signature.parameters.items() if name != "self"]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=60, quote_annotation_strings=False)
    return _shorten_names(text).replace("= NOTHING", "= ...")


def _shorten_names(text: str) -> str:
    """Remove module paths from type names, and object addresses."""
    text = re.sub(r"\b(fexframe|collections|numpy|pathlib|typing)(\.[a-z_]\w*)*\.(?=\w)", "", text)
    text = re.sub(r"<class '(\w+)'>", r"\1", text)
    return re.sub(r"<[^<>]+ at 0x\w+>", "...", text)


def _format_docstring(value: Any) -> str:
    """Convert the Google-style docstring of `value` to Markdown."""
    text = _escape_text(inspect.getdoc(value) or "")
    return re.sub(r"^(\w+):\n((?: {4}.*\n?)+)", _format_section, text, flags=re.MULTILINE)


def _format_section(section: re.Match[str]) -> str:
    title, body = section[1], textwrap.dedent(section[2])
    if title == "Returns":
        return f"**{title}:** {body}"
    items = re.sub(r"^(\S[^:]*):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"**{title}:**\n\n{items}"


def _format_code_block(source: str) -> str:
    return f"```python\n{source}\n```"


def _format_options(options: Sequence[Option]) -> str:
    rows = [
        (
            f"`{option.key}`",
            _escape_text(option.type_description),
            _format_default(option.default),
            _escape_text(option.doc),
        )
        for option in options
    ]
    return _format_table(["Key", "Type", "Default", "Description"], rows) if rows else "No options."


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _format_default(default: str) -> str:
    return default if default in ("", "required", "unset") else f"`{default}`"


def _escape_text(text: str) -> str:
    """Escape HTML and table delimiters outside code spans."""
    parts = text.split("`")
    parts[::2] = [html.escape(part, quote=False).replace("|", r"\|") for part in parts[::2]]
    return "`".join(parts)

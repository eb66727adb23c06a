"""Finds the data files that a plugin names in its source or in its string options."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_WRITING_METHODS = {"write_text", "write_bytes", "touch", "mkdir"}
_WRITING_MODE = re.compile(r"[wax][bt+]*")
_FILE_SUFFIX = re.compile(r"\*?[\w-]*\.\w{1,12}")


def find_named_paths(name: str, base_directories: Sequence[Path]) -> list[Path]:
    """Return the existing paths that `name` denotes, relative to each of `base_directories`.

    A directory that contains a base directory, such as "." or "/", is a location and not data.
    """
    paths = []
    for base in base_directories:
        # Unlike pathlib, os.path accepts any string, including an invalid path.
        path = Path(os.path.expanduser(os.path.join(base, name)))  # noqa: PTH111, PTH118
        exists = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113
        if exists and not any(
            directory.resolve().is_relative_to(path.resolve()) for directory in base_directories
        ):
            paths.append(path)
    return paths


def find_data_files(module_path: Path) -> list[Path]:
    """Return the files and directories that the Python file `module_path` may read.

    A string constant names a path beside the module or in the working directory. A constant such
    as ".npy", from which a name is built at run time, matches each such file beside the module.
    """
    try:
        tree = ast.parse(module_path.read_bytes())
    except SyntaxError:  # importing it reports the error
        return []
    paths = set()
    for name in _find_input_strings(tree):
        paths.update(find_named_paths(name, [module_path.parent, Path.cwd()]))
        if _FILE_SUFFIX.fullmatch(name) and name[0] in "*._-":
            paths.update(module_path.parent.glob(f"*{name.removeprefix('*')}"))
    return sorted(paths, key=lambda path: (path.name, path))


def _find_input_strings(tree: ast.AST) -> set[str]:
    """Return the string constants, except the names of files that the module writes."""
    output_nodes = [node for path in _find_output_expressions(tree) for node in ast.walk(path)]
    output_variables = {node.id for node in output_nodes if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)]) if variable in output_variables:
                output_nodes += ast.walk(node.value)
    return _get_strings(ast.walk(tree)) - _get_strings(output_nodes)


def _find_output_expressions(tree: ast.AST) -> Iterator[ast.expr]:
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        has_writing_mode = any(map(_WRITING_MODE.fullmatch, _get_strings(arguments)))
        match call.func:
            case ast.Name(id="open") if has_writing_mode:
                yield arguments[0]
            case ast.Attribute(value=path, attr=method):
                if method in _WRITING_METHODS or (method == "open" and has_writing_mode):
                    yield path


def _get_strings(nodes: Iterable[ast.AST]) -> set[str]:
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}

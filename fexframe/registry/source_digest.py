"""Hashes a plugin's files, the local modules that they import, and library versions."""

import importlib.machinery
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import attrs

import fexframe
from fexframe.digests import digest
from fexframe.io.contents import compute_content_hash
from fexframe.registry.data_files import find_data_files
from fexframe.registry.library_versions import get_external_versions, is_external_dependency

_CODE_SUFFIXES = tuple(importlib.machinery.all_suffixes())
_IGNORED_PREFIXES = (".", "__pycache__")
_IMPORT_STATEMENT = re.compile(
    rb"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +(\w[\w., ]*))", re.MULTILINE
)


@attrs.frozen
class SourceSet:
    """Files and packages, hashed by content, and libraries, hashed by version."""

    roots: tuple[Path, ...]
    libraries: frozenset[str]

    @classmethod
    def from_paths(cls, paths: Iterable[Path]) -> SourceSet:
        """Return `paths` with their transitive imports. Installed modules count as libraries."""
        roots, libraries = list(paths), set()
        for root in roots:  # `roots` grows during the iteration
            sources = [file.read_bytes() for file in _list_python_files(root)]
            for name in sorted(
                filter(is_external_dependency, _find_imported_names(b"\n".join(sources)))
            ):
                sibling_paths = _find_sibling_modules(root, name)
                candidates = sibling_paths or find_module_paths(name)
                for path in [candidate for candidate in candidates if candidate not in roots]:
                    if not is_installed(path):
                        roots.append(path)
                    if is_installed(path) or not sibling_paths:  # version lookup is slow
                        libraries.add(name)
        return cls(tuple(roots), frozenset(libraries))

    def hash_files_and_versions(self) -> str:
        """Return a digest of the files and of the versions of the libraries."""
        return digest(self.hash_files(), get_external_versions(self.libraries))

    def hash_files(self) -> str:
        """Return a digest of the files."""
        # A renamed single-file plugin keeps its key.
        files = self._list_all_files()
        names = [file.name for file in files if file not in self.roots]
        return digest(names, [compute_content_hash(file) for file in files])

    def find_edited_files(self) -> set[Path]:
        """Return the files modified since fexframe was imported, whose modules may be stale."""
        now = time.time()
        return {
            file
            for file in self._list_all_files()
            if fexframe._STARTED < file.stat().st_mtime <= now
        }

    def _list_all_files(self) -> list[Path]:
        return [file for root in self.roots for file in _list_package_files(root)]


def is_installed(path: Path) -> bool:
    """Return whether `path` is inside a directory of installed packages."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def find_module_paths(name: str) -> list[Path]:
    """Return the directories or the file of the top-level module `name`, without importing it."""
    if module := sys.modules.get(name):
        paths = vars(module).get("__path__") or [vars(module).get("__file__")]
    else:
        spec = importlib.util.find_spec(name)
        paths = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return [Path(path) for path in paths if path and Path(path).exists()]


def _find_sibling_modules(root: Path, name: str) -> list[Path]:
    """Return the modules `name` beside `root`, whose directory a plugin may add to `sys.path`."""
    candidates = root.with_name(f"{name}.py"), root.with_name(name) / "__init__.py"
    existing_paths = [path for path in candidates if path.is_file()]
    return [path.parent if path.stem != name else path for path in existing_paths]


def _list_python_files(root: Path) -> list[Path]:
    return sorted(root.rglob("*.py")) if root.is_dir() else [root] * (root.suffix == ".py")


def _list_package_files(root: Path) -> list[Path]:
    """Return the files of a package or module, and the data files that its source names."""
    if not root.is_dir():
        files = [root]
    elif (root / "__init__.py").is_file():
        files = _list_files(root)
    else:  # a plain directory on the import path may also contain scans and results
        files = [file for file in _list_files(root) if file.name.endswith(_CODE_SUFFIXES)]
    data_paths = [path for module in _list_python_files(root) for path in find_data_files(module)]
    return list(
        dict.fromkeys([*files, *(file for path in data_paths for file in _list_files(path))])
    )


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = []
    for directory, subdirectories, names in path.walk():
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith(_IGNORED_PREFIXES)
        ]
        files += [directory / name for name in names if not name.startswith(_IGNORED_PREFIXES)]
    return sorted(file for file in files if file.is_file() and os.access(file, os.R_OK))


def _find_imported_names(source: bytes) -> set[str]:
    """Return the top-level modules that `source` imports, including those inside functions."""
    imports = b",".join(
        package or module_list for package, module_list in _IMPORT_STATEMENT.findall(source)
    )
    return set(re.findall(r"(?:^|,) *(\w+)", imports.decode()))

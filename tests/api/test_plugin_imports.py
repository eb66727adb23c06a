"""Plugins, scaffold templates and examples import only the API that their kind may use.

import-linter sees neither imported names nor the templates and examples, which are not packages.
"""

import ast
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = "plugins/fexframe_plugins", "fexframe/scaffold/templates", "examples"

METHOD_PACKAGES = {"components", "data", "digests", "errors", "geometry", "hookspecs"}
METHOD_PACKAGES |= {"imaging", "io", "kinds", "stats"}
MEASUREMENT_PACKAGES = METHOD_PACKAGES | {"morphometrics"}
STUDY_PACKAGES = MEASUREMENT_PACKAGES | {"cache", "classification", "matching", "recognition"}
STUDY_PACKAGES |= {"report", "shape_models", "studies", "workers"}

PACKAGES_BY_TOP_LEVEL_NAME = {
    alias.name: node.module.partition(".")[0]
    for node in ast.parse((ROOT / "fexframe/__init__.pyi").read_text("utf-8")).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def get_allowed_packages(path):
    if "studies" in path.parts or path.stem.endswith("study"):
        return STUDY_PACKAGES
    if "measurements" in path.parts or path.stem.endswith("measurement"):
        return MEASUREMENT_PACKAGES
    return METHOD_PACKAGES


def is_allowed_import(module, name, packages):
    match module.split("."):
        case ["fexframe"]:
            return PACKAGES_BY_TOP_LEVEL_NAME.get(name) in packages
        case ["fexframe", "studies", "head_quality"]:  # a documented path
            return "studies" in packages
        case ["fexframe", package] if package in packages:
            exports = importlib.import_module(module)
            return name in getattr(exports, "__all__", vars(exports))
    return False


def find_forbidden_imports(source, path):
    imports = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module, aliases, 0):
                imports += [(module, alias.name) for alias in aliases]
            case ast.Import(aliases):
                imports += [(alias.name, "*") for alias in aliases]
    return [
        f"{path}: {name} from {module}"
        for module, name in imports
        if module.partition(".")[0] == "fexframe"
        and not is_allowed_import(module, name, get_allowed_packages(path))
    ]


@pytest.mark.parametrize("directory", SOURCE_DIRECTORIES)
def test_sources_import_only_allowed_exports(directory):
    paths = sorted((ROOT / directory).rglob("*.py"))
    assert paths
    violations = []
    for path in paths:
        violations += find_forbidden_imports(path.read_text("utf-8"), path.relative_to(ROOT))
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize(
    ("path", "source", "violation_count"),
    [
        ("matchers/a.py", "from fexframe.geometry import Camera", 0),
        ("matchers/a.py", "from fexframe.geometry.camera import Camera", 1),
        ("matchers/a.py", "from fexframe.geometry import camera", 1),
        ("matchers/a.py", "import fexframe.geometry.camera", 1),
        ("matchers/a.py", "from fexframe.workers import Runtime", 1),
        ("matchers/a.py", "from fexframe import Mesh, Runtime", 1),
        ("measurements/a.py", "from fexframe.morphometrics import build_atlas", 0),
        ("measurements/a.py", "from fexframe.matching import MatchPlan", 1),
        ("studies/a.py", "from fexframe.workers import Runtime", 0),
        ("studies/a.py", "from fexframe.studies.head_quality import head_quality", 0),
        ("studies/a.py", "from fexframe import cli, config, registry", 3),
        ("studies/a.py", "from fexframe.cli import main", 1),
    ],
)
def test_find_forbidden_imports_applies_rules_by_kind(path, source, violation_count):
    assert len(find_forbidden_imports(source, Path(path))) == violation_count

"""The API reference is generated from docstrings, so each must name every parameter."""

import annotationlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate.py"))
EXPORTS = {f"{module}.{name}": value for module, name, value in GENERATOR["iterate_exports"]()}


def find_docstring_violations(name, value):
    if not (docstring := inspect.getdoc(value)):
        yield f"{name} has no docstring"
    elif inspect.isroutine(value) and callable(value):  # a cached_property is not callable
        signature = inspect.signature(value, annotation_format=annotationlib.Format.STRING)
        for parameter in signature.parameters.keys() - {"self"}:
            if not re.search(rf"`\**{parameter}\b|^ +\**{parameter}:", docstring, re.MULTILINE):
                yield f"{name} does not describe `{parameter}`"


@pytest.mark.parametrize("module", sorted({name.rpartition(".")[0] for name in EXPORTS}))
def test_docstrings_name_every_parameter(module):
    violations = []
    for name, value in EXPORTS.items():
        if name.rpartition(".")[0] != module:
            continue
        if inspect.isclass(value):
            violations += find_docstring_violations(name, value)
            for method_name, method in GENERATOR["iterate_methods"](value):
                violations += find_docstring_violations(f"{name}.{method_name}", method)
        elif inspect.isfunction(function := inspect.unwrap(value)):
            violations += find_docstring_violations(name, function)
    assert not violations, "\n".join(violations)


def test_find_docstring_violations_reports_missing_parameter():
    def scale(points, factor):
        """Return scaled `points`."""

    assert list(find_docstring_violations("scale", scale)) == ["scale does not describe `factor`"]

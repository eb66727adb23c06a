"""The names and signatures that release 0.1.0 documents, or that its scaffolds import.

The list is fixed: the doc tests cannot catch a rename, because they follow the docs.
"""

import annotationlib
import inspect
import math
import pkgutil
from pathlib import Path

import pytest

DECLARATIONS = Path(__file__).with_name("public_names_0.1.0.txt").read_text().splitlines()


@pytest.mark.parametrize("declaration", DECLARATIONS, ids=lambda line: line.partition("(")[0])
def test_public_name_accepts_its_released_arguments(declaration):
    name, _, parameter_text = declaration.partition("(")
    value = pkgutil.resolve_name(name)
    if not parameter_text:
        return
    released_parameters = inspect.signature(
        eval(f"lambda {parameter_text[:-1]}: None", {"inf": math.inf})
    ).parameters
    current_parameters = inspect.signature(
        value, annotation_format=annotationlib.Format.STRING
    ).parameters
    for index, expected in enumerate(released_parameters.values()):
        actual = current_parameters[expected.name]
        assert actual.kind == expected.kind
        if expected.kind <= expected.POSITIONAL_OR_KEYWORD:
            assert list(current_parameters).index(expected.name) == index
        if expected.default is ...:  # a default that has no literal
            assert actual.default is not actual.empty
        elif expected.default is not expected.empty:
            assert actual.default == expected.default
    for added_parameter in (
        current_parameters[key] for key in current_parameters.keys() - released_parameters
    ):
        assert (
            added_parameter.default is not added_parameter.empty
            or added_parameter.kind == added_parameter.VAR_KEYWORD
        )

"""A study attributes an invalid return value to the plugin that returned it."""

import attrs
import numpy as np
import pytest

from fexframe import FexframeError, Needs, PluginError, Runtime, create, register, run
from fexframe.components.validation import compute_validated_features, compute_validated_scores

DATASET = {"use": "people", "subjects": 4, "expressions": ["anger", "surprise"], "landmarks": True}
STUDIES = {
    "expression": {"evaluation": {"folds": 2, "repeats": 1}},
    "recognition": {"simulation": {"expressions": []}},
    "landmarks": {"dataset": {**DATASET, "subjects": 1}},
    "matching": {"dataset": {**DATASET, "subjects": 1}},
}


@attrs.frozen
class Invalid:
    """Has the methods of every kind; each returns None."""

    needs = Needs(shape=True)

    def return_none(self, *_):
        return None

    records = clean = locate = match = render = decompose = animate = return_none
    fit = transform = scores = return_none

    def expressions(self):
        return ["smile"]


@pytest.mark.parametrize(
    ("study", "kind", "setting"),
    [
        ("matching", "dataset", "dataset=invalid"),
        ("expression", "decomposer", "descriptor.basis=invalid"),
        ("matching", "preprocessor", "preprocessors=invalid"),
        ("matching", "matcher", "matcher=invalid"),
        ("landmarks", "landmarker", "landmarker=invalid"),
        ("expression", "aligner", "aligner=invalid"),
        ("expression", "descriptor", "descriptor=invalid"),
        ("expression", "renderer", "descriptor={use='lbp', image='invalid'}"),
        ("expression", "classifier", "classifier=invalid"),
        ("recognition", "animator", "simulation={animator='invalid', expressions=['smile']}"),
        ("recognition", "descriptor", "descriptor=invalid"),
        ("recognition", "renderer", "descriptor={use='lbp', image='invalid'}"),
        ("recognition", "classifier", "classifier=invalid"),
    ],
)
def test_study_names_plugin_that_violates_contract(study, kind, setting, tmp_path):
    register(kind, "invalid", Invalid)
    config = {"study": study, "dataset": DATASET, **STUDIES[study]}
    try:
        message = "\n".join(run(config, tmp_path, overrides=[setting], runtime=Runtime(1)).failures)
    except FexframeError as error:
        message = str(error)
    assert "Invalid" in message or "'invalid'" in message, message
    assert "violated its contract" in message, message


@pytest.mark.parametrize(
    "value", ["[[1, 2], [3]]", "[['a'], ['b']]", "[[{}], [{}]]", "[[1j], [2]]"]
)
def test_validators_reject_non_numeric_rows_and_name_file(tmp_path, value):
    (path := tmp_path / "invalid.py").write_text(
        "from fexframe import Needs\n"
        "class Invalid:\n"
        "    needs = Needs()\n"
        f"    fit = transform = scores = lambda *_: {value}\n"
    )
    component = create("descriptor", f"{path}:Invalid")
    for validate in (
        lambda: compute_validated_features(component, [0, 0]),
        lambda: compute_validated_scores(component, np.eye(2), 1),
    ):
        with pytest.raises(PluginError, match=r"invalid\.py:Invalid' violated its contract"):
            validate()

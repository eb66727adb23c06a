"""Every bundled plugin passes all contract checks of its kind."""

import numpy as np
import pytest

from fexframe.components.reference import list_components
from fexframe.data import Basis
from fexframe.data.model import MorphableModel
from fexframe.io.meshes import write_mesh
from fexframe.io.models import save_model
from fexframe.io.templates import load_template
from fexframe.testing import check, list_checks
from fexframe.testing.inputs import get_test_scan, get_test_shapes

BUNDLED_COMPONENTS = [
    (entry.kind, entry.component.name) for entry in list_components() if entry.owner == "fexframe"
]
SINGLE_SUBJECT_DATASET = {
    "use": "people",
    "subjects": 1,
    "expressions": ["anger"],
    "landmarks": True,
}
STUDY_OPTIONS = {
    "expression": {
        "evaluation": {"folds": 2, "repeats": 1},
        "figures": {"model": False, "lengths": []},
    },
    "landmarks": {"dataset": SINGLE_SUBJECT_DATASET},
    "matching": {"dataset": SINGLE_SUBJECT_DATASET},
    "morphometrics": {"permutations": 99, "measurements": ["anthropometry"]},
    "recognition": {"simulation": {"expressions": []}},
}


def build_options(kind, name, directory, request):
    if kind == "study":
        return {"matcher": {"use": "flow", "resolution": 384}, **STUDY_OPTIONS[name]}
    if name == "scans":
        for pose in range(2):
            write_mesh(directory / f"scan{pose}.ply", get_test_scan(pose=pose).mesh)
        return {"path": directory}
    if name == "morphable":
        template, (neutral_shape, expression_shape, *_) = load_template(), get_test_shapes()[0]
        basis = Basis(neutral_shape.ravel(), np.empty((0, neutral_shape.size)), np.empty(0), ())
        save_model(
            MorphableModel(template, basis, basis, basis, {"a": expression_shape - neutral_shape}),
            directory / "model.npz",
        )
        return {"model": directory / "model.npz"}
    if name == "mediapipe":
        return {"models": request.getfixturevalue("shared") / "data/mediapipe"}
    return {
        "concat": {"parts": ["projection", "lbp"]},
        "elastix": {"size": 256, "schedule": {"levels": 2, "iterations": 10, "cells": 8}},
        "flow": {"resolution": 384},
        "forest": {"trees": 20},
        "icp": {"stiffness": [12, 3], "iterations": 1},
        "tps": {"max_controls": 300},
    }.get(name, {})


@pytest.mark.parametrize(("kind", "name"), BUNDLED_COMPONENTS)
def test_bundled_plugin_passes_contract_checks(kind, name, tmp_path, request):
    report = check(kind, {"use": name, **build_options(kind, name, tmp_path, request)})
    report.assert_passed()
    assert report.get_check_names("passed") == [
        *list_checks(kind),
        *["eyes"] * (name in ("cascade", "mediapipe")),
    ]

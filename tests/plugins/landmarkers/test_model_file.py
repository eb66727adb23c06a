from pathlib import Path

import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import LANDMARKS
from fexframe.errors import FexframeError
from fexframe_plugins.landmarkers.cascade.model import (
    BUILT_IN_MODEL_PATH,
    FORMAT,
    load_model,
    serialise_model,
)

VERSION_1_PATH = Path(__file__).with_name("data") / "model_version_1.npz"


@pytest.mark.parametrize(("colour", "max_error_mm"), [(True, 1.5), (False, 2.5)])
def test_version_1_model_locates_standard_landmarks(
    built_in_faces, compute_errors, colour, max_error_mm
):
    face = built_in_faces["happiness"]
    landmarker = create("landmarker", "cascade", model=VERSION_1_PATH, colour=colour)
    located_points = landmarker.locate_with_contours(face.mesh)
    assert tuple(located_points) == LANDMARKS
    assert compute_errors(located_points, face.landmarks).mean() < max_error_mm


def test_serialise_model_preserves_keys_and_weights(tmp_path):
    model, path = load_model(BUILT_IN_MODEL_PATH), tmp_path / "model.npz"
    path.write_bytes(serialise_model(model))
    assert FORMAT.read(path).keys() == {"mean", "upright", "posers", "judge", "networks"}
    np.testing.assert_equal(load_model(path).networks, model.networks)


def test_create_reports_cause_of_corrupt_model(tmp_path):
    content = FORMAT.read(BUILT_IN_MODEL_PATH)
    content["networks"]["mouth"].pop()
    FORMAT.write(tmp_path / "truncated.npz", content)
    with pytest.raises(FexframeError, match="layers of the 'mouth' network"):
        create("landmarker", "cascade", model=tmp_path / "truncated.npz")
    del content["judge"]
    FORMAT.write(tmp_path / "incomplete.npz", content)
    with pytest.raises(FexframeError, match=r"lacks the keys \['judge'\]"):
        create("landmarker", "cascade", model=tmp_path / "incomplete.npz")

import numpy as np
import pytest

from fexframe import ConfigError, create, load_template
from fexframe.geometry import build_rotation_matrix


def fit_aligner(use="procrustes", **options):
    aligner, template = create("aligner", use, **options), load_template()
    aligner.fit(template.vertices[None], template)
    return aligner


@pytest.mark.parametrize(
    ("options", "is_stable"), [({}, True), ({"use": "robust"}, True), ({"region": "all"}, False)]
)
def test_transform_keeps_forehead_stable_unless_region_is_whole_face(options, is_stable):
    vertices, landmarks = load_template().vertices, load_template().face.landmarks
    jaw_mask = vertices[:, 1] < landmarks["left_mouth_corner"][1]
    open_mouth = (vertices - np.outer(jaw_mask, [0, 15, 4])) @ build_rotation_matrix(20, 9).T + 30
    shapes = fit_aligner(**options).transform(np.array([vertices, open_mouth]))
    forehead_mask = vertices[:, 1] > landmarks["nose_bridge"][1] + 25
    displacement_mm = np.linalg.norm(shapes[1] - shapes[0], axis=1)[forehead_mask].mean()
    assert displacement_mm < 0.05 if is_stable else displacement_mm > 1


def test_procrustes_uses_one_scale_per_subject_and_no_reflection():
    vertices = load_template().vertices
    mirror_image = vertices * [-1, 1, 1]
    shapes = fit_aligner().transform(np.array([2 * vertices, 3 * vertices, 2 * mirror_image]))
    np.testing.assert_allclose(shapes[0], vertices, atol=1e-6)
    assert shapes[1].std(0) == pytest.approx(1.5 * vertices.std(0))
    linear_map = np.linalg.lstsq(vertices - vertices.mean(0), shapes[2] - shapes[2].mean(0))[0]
    assert np.linalg.det(linear_map) == pytest.approx(-1)


def test_procrustes_rejects_unknown_region():
    with pytest.raises(ConfigError, match="did you mean 'cranium'"):
        fit_aligner(region="cranum")

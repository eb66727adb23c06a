import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from fexframe import FexframeError, Sample, create, load_template
from fexframe.geometry import build_rotation_matrix


def build_samples(residuals):
    return [Sample(shape=row.reshape(-1, 3), neutral=0 * row.reshape(-1, 3)) for row in residuals]


def test_elastic_net_matches_scikit_learn(generate_clusters):
    rows, labels = generate_clusters(30, 60)
    descriptor = create("descriptor", "elastic-net", l1=2.0, l2=0.5)
    descriptor.fit(build_samples(rows), labels)
    reference = ElasticNet(1.5 / 60, l1_ratio=2 / 3, fit_intercept=False, tol=1e-12)
    expected = reference.fit(descriptor.fitted_basis.components.T, rows.T).coef_
    np.testing.assert_allclose(descriptor.transform(build_samples(rows)), expected, atol=1e-5)
    assert (expected == 0).any()


def test_concat_scales_parts_by_weight_regardless_of_length(generate_clusters):
    rows, labels = generate_clusters(30, 60)
    parts = [{"use": "projection", "basis": {"components": 2}}, "elastic-net"]
    descriptor = create("descriptor", "concat", parts=parts, weights=[1, 2])
    descriptor.fit(build_samples(rows), labels)
    variances = descriptor.transform(build_samples(rows)).var(0)
    assert [variances[:2].sum(), variances[2:].sum()] == pytest.approx([1, 4])


def test_projection_rejects_sample_without_neutral():
    with pytest.raises(FexframeError, match="neutral"):
        create("descriptor", "projection").fit([Sample(shape=np.ones((4, 3)))], ["a"])


def test_mesh_lbp_is_more_sensitive_to_shape_than_to_pose():
    template = load_template()
    vertices = template.vertices
    offsets = np.exp(-np.sum((vertices[:, :2] - (35, -35)) ** 2, 1) / 150)[:, None] * (0, 0, 8)
    shapes = vertices, vertices @ build_rotation_matrix(40, 20).T + 50, vertices + offsets
    original, rotated, deformed = create("descriptor", "mesh-lbp").transform(
        [Sample(template=template, shape=shape) for shape in shapes]
    )
    assert np.abs(original - rotated).sum() < 0.5 * np.abs(original - deformed).sum()

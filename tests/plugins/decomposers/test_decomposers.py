import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fexframe import create


@pytest.mark.parametrize("dimension", [8, 200])
def test_centred_pca_matches_scikit_learn(generate_clusters, dimension):
    rows, labels = generate_clusters(30, dimension)
    basis = create("decomposer", "pca", components=4, skip=1, centre="mean").decompose(rows, labels)
    reference = PCA(5, svd_solver="full").fit(rows)
    np.testing.assert_allclose(basis.components, reference.components_[1:], atol=1e-8)
    np.testing.assert_allclose(basis.variances, reference.explained_variance_[1:])
    basis = create("decomposer", "pca", variance=0.8, centre="mean").decompose(rows, labels)
    assert len(basis) == PCA(0.8).fit(rows).n_components_


def test_groupwise_pca_first_component_is_class_mean_direction(generate_clusters):
    rows, labels = generate_clusters(30, 60, separation=20)
    basis = create("decomposer", "groupwise-pca", per_label={"b": 2}).decompose(rows, labels)
    assert basis.groups == ("a",) * 6 + ("b",) * 2 + ("c",) * 6
    mean = rows[np.array(labels) == "a"].mean(0)
    assert abs(basis.components[0] @ mean) > 0.999 * np.linalg.norm(mean)
    assert not basis.origin.any()


def test_lda_scores_match_scikit_learn(generate_clusters):
    rows, labels = generate_clusters(90, 6)
    scores = create("decomposer", "lda", shrinkage=1e-9).decompose(rows, labels).project(rows)
    expected_scores = LinearDiscriminantAnalysis().fit_transform(rows, labels)
    assert np.abs(np.diag(np.corrcoef(scores.T, expected_scores.T), 2)) == pytest.approx([1, 1])


def test_lda_generalises_with_more_features_than_rows(generate_clusters):
    rows, labels = generate_clusters(24, 5000, separation=0.5)
    scores = create("decomposer", "lda").decompose(rows[:12], labels[:12]).project(rows)
    nearest_indices = np.linalg.norm(scores[12:, None] - scores[:12], axis=2).argmin(1)
    assert [labels[index] for index in nearest_indices] == labels[12:]

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from fexframe import ConfigError, FexframeError, create


@pytest.mark.parametrize("class_count", [2, 4])
def test_svm_matches_scikit_learn_grid_search(generate_clusters, class_count):
    rows, labels = generate_clusters(190, 3, class_count)
    rows[:, 0] = np.sin(3 * rows[:, 0]) + 2 * rows[:, 1] ** 2
    svm = create("classifier", "svm", folds=4)
    svm.fit(rows[:130], labels[:130])
    scaled_rows = rows / (rows[:130].std() * np.sqrt(3))
    search = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.1, 1, 10]}, cv=4)
    reference = search.fit(scaled_rows[:130], labels[:130]).best_estimator_
    assert (svm.best_cost, svm.best_gamma) == (reference.C, reference.gamma)
    expected_labels = reference.set_params(break_ties=True).predict(scaled_rows[130:])
    assert list(np.unique(labels)[svm.scores(rows[130:]).argmax(1)]) == list(expected_labels)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("svm", {}),
        ("lda", {}),
        ("forest", {"trees": 20}),
        ("sklearn", {"estimator": "RidgeClassifier", "options": {"alpha": 2}}),
    ],
)
@pytest.mark.parametrize("class_count", [2, 3])
def test_scores_have_columns_in_sorted_class_order(generate_clusters, name, options, class_count):
    rows, labels = generate_clusters(24, 5, class_count, separation=9)
    classifier = create("classifier", name, **options)
    classifier.fit(rows[:12], labels[:12])
    assert list(np.unique(labels)[classifier.scores(rows[12:]).argmax(1)]) == labels[12:]
    scores = classifier.scores(rows)
    are_probabilities = np.allclose(scores.sum(1), 1) and scores.min() >= 0
    assert are_probabilities == (classifier.score_kind == "probabilities")


def test_svm_accepts_singleton_classes_and_constant_features():
    svm = create("classifier", "svm")
    svm.fit(np.ones((5, 2)), list("aaabc"))
    assert svm.scores(np.ones((1, 2))).argmax() == 0


def test_sklearn_rejects_unknown_estimator_at_creation():
    with pytest.raises(ConfigError, match="did you mean 'GaussianNB'"):
        create("classifier", "sklearn", estimator="GausianNB")


@pytest.mark.parametrize("distance", ["chi-square", "cosine", "euclidean"])
def test_nearest_scores_class_by_minimum_distance(distance):
    rng = np.random.default_rng(0)
    references, queries = (rng.poisson(0.7, (count, 301)).astype(float) for count in (300, 5))
    labels = np.array(list("cab") * 100)

    def compute_chi_square(a, b):
        return np.sum((a - b) ** 2 / np.maximum(a + b, 1e-9))

    metric = compute_chi_square if distance == "chi-square" else distance
    distances = cdist(queries, references, metric)
    classifier = create("classifier", "nearest", distance=distance)
    classifier.fit(references, list(labels))
    expected = np.column_stack([-distances[:, labels == label].min(1) for label in "abc"])
    assert classifier.scores(queries) == pytest.approx(expected, rel=1e-4)


def test_nearest_chi_square_rejects_negative_features():
    with pytest.raises(FexframeError, match="non-negative features, got -1"):
        create("classifier", "nearest", distance="chi-square").fit(-np.eye(2), ["a", "b"])

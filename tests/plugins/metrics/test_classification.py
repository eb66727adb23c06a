import numpy as np
import pytest
from sklearn import metrics

from fexframe import Trials, create


def build_trials(expected, predicted):
    indices = np.arange(len(expected))
    columns = {"id": indices, "expected": expected, "correct": expected == predicted}
    return Trials.from_columns((indices % 5).astype(str), columns)


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy"])
def test_metric_agrees_with_scikit_learn(name):
    expected, predicted = np.random.default_rng(0).choice(3, (2, 90), p=[0.6, 0.3, 0.1])
    value = create("metric", name).compute(build_trials(expected, predicted))
    assert value == pytest.approx(getattr(metrics, f"{name}_score")(expected, predicted))


def test_perfect_accuracy_has_binomial_interval():
    labels = np.arange(20) % 2
    estimate = create("metric", "accuracy").estimate(build_trials(labels, labels))
    assert (estimate.low, estimate.high) == (pytest.approx(0.8316, abs=1e-4), 1)

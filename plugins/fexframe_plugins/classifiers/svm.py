"""Paper A's classifier: a support vector machine with a grid search."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import deep_iterable, ge, gt, min_len

from fexframe.components import declare_fitted_field
from fexframe.data import Array
from fexframe_plugins.classifiers.distances import compute_squared_distances
from fexframe_plugins.classifiers.smo import solve_cost_path

_GRID_VALIDATOR: Any = deep_iterable(gt(0), min_len(1))


@attrs.define(eq=False)
class Svm:
    """A one-against-one RBF support vector machine, tuned only on its training samples.

    Features are divided by their overall standard deviation and the square root of their count. A
    score is the class's vote count, plus a margin term below 1/3 that breaks ties.

    Attributes:
        cost: The candidate values of C.
        gamma: The candidate kernel coefficients.
        folds: The number of stratified folds in the grid search. They are not shuffled, so a
            subject's scans, which a study lists consecutively, mostly share a fold.
    """

    cost: tuple[float, ...] = attrs.field(default=(1.0, 10.0, 100.0), validator=_GRID_VALIDATOR)
    gamma: tuple[float, ...] = attrs.field(default=(0.1, 1.0, 10.0), validator=_GRID_VALIDATOR)
    folds: int = attrs.field(default=10, validator=ge(2))
    best_cost: float = declare_fitted_field()
    best_gamma: float = declare_fitted_field()
    feature_scale: float = declare_fitted_field()
    training_points: Array = declare_fitted_field()
    class_count: int = declare_fitted_field()
    weights: Array = declare_fitted_field()

    score_kind = "votes"

    def fit(self, features: Array, labels: Sequence[str]) -> None:
        classes, targets = np.unique(labels, return_inverse=True)
        features = np.asarray(features, np.float64)
        self.class_count = len(classes)
        self.feature_scale = float(features.std() * np.sqrt(features.shape[1])) or 1.0
        self.training_points = features / self.feature_scale
        distances = compute_squared_distances(self.training_points, self.training_points)
        np.fill_diagonal(distances, 0)
        self.best_cost, self.best_gamma = self._search_grid(distances, targets)
        self.weights = np.zeros((len(classes) * (len(classes) - 1) // 2, len(targets) + 1))
        costs = np.array([self.best_cost])
        for row, (_, indices, signs) in zip(self.weights, _iterate_pairs(targets), strict=True):
            gram = np.exp(-self.best_gamma * distances[np.ix_(indices, indices)])
            training_mask = np.ones(len(indices), bool)
            row[np.append(indices, -1)] = solve_cost_path(gram, signs, training_mask, costs)[0]

    def scores(self, features: Array) -> Array:
        points = np.asarray(features, np.float64) / self.feature_scale
        kernel = np.exp(-self.best_gamma * compute_squared_distances(points, self.training_points))
        margins = kernel @ self.weights[:, :-1].T + self.weights[:, -1]
        votes, margin_sums = np.zeros((2, len(features), self.class_count))
        pairs = itertools.combinations(range(self.class_count), 2)
        for (positive_class, negative_class), margin in zip(pairs, margins.T, strict=True):
            votes[:, positive_class] += margin > 0
            votes[:, negative_class] += margin <= 0
            margin_sums[:, positive_class] += margin
            margin_sums[:, negative_class] -= margin
        return np.asarray(votes + margin_sums / (3 * (np.abs(margin_sums) + 1)))

    def _search_grid(self, squared_distances: Array, targets: Array) -> tuple[float, float]:
        """Return the most accurate cost and gamma; the smallest values win ties."""
        costs, gammas = np.array(sorted(self.cost), float), sorted(self.gamma)
        fold_count = min(self.folds, int(np.bincount(targets).max()))
        if fold_count < 2 or len(costs) * len(gammas) == 1:
            return float(costs[len(costs) // 2]), gammas[len(gammas) // 2]
        test_masks = _split_stratified(targets, fold_count)
        predictions = [
            _predict_out_of_fold(np.exp(-gamma * squared_distances), targets, test_masks, costs)
            for gamma in gammas
        ]
        is_correct = np.stack(predictions, axis=1) == targets
        accuracies = np.mean([is_correct[..., mask].mean(-1) for mask in test_masks], axis=0)
        cost_index, gamma_index = np.unravel_index(accuracies.round(12).argmax(), accuracies.shape)
        return float(costs[cost_index]), gammas[gamma_index]


def _predict_out_of_fold(gram: Array, targets: Array, test_masks: Array, costs: Array) -> Array:
    """Return (costs, samples) class indices, each predicted in the fold that tests that sample."""
    pairs = list(_iterate_pairs(targets))
    weights = np.zeros((len(test_masks), len(costs), len(pairs), len(targets) + 1))
    for pair_index, (_, indices, signs) in enumerate(pairs):
        pair_gram = gram[indices].take(indices, 1)
        weights[:, :, pair_index, np.append(indices, -1)] = [
            solve_cost_path(pair_gram, signs, training_mask, costs)
            for training_mask in ~test_masks.take(indices, 1)
        ]
    is_positive = np.empty((len(costs), len(pairs), len(targets)))
    for mask, fold_weights in zip(test_masks, weights, strict=True):
        is_positive[..., mask] = fold_weights[..., :-1] @ gram[mask].T + fold_weights[..., -1:] > 0
    class_pairs = np.array([classes for classes, _, _ in pairs])
    positive_one_hot, negative_one_hot = np.eye(targets.max() + 1)[class_pairs.T].mT
    votes = positive_one_hot @ is_positive + negative_one_hot @ (1 - is_positive)
    return np.asarray(votes.argmax(1))


def _iterate_pairs(targets: Array) -> Iterator[tuple[tuple[int, int], Array, Array]]:
    """Yield each pair of classes, the indices of their samples, and those samples' signs."""
    for classes in itertools.combinations(range(targets.max() + 1), 2):
        indices = np.flatnonzero((targets == classes[0]) | (targets == classes[1]))
        yield classes, indices, np.where(targets[indices] == classes[0], 1.0, -1.0)


def _split_stratified(targets: Array, fold_count: int) -> Array:
    """Return the (folds, samples) test masks of scikit-learn's `StratifiedKFold`."""
    fold_indices, start = np.empty(len(targets), int), 0
    for target in dict.fromkeys(targets.tolist()):
        indices = np.flatnonzero(targets == target)
        fold_indices[indices] = np.sort(np.arange(start, start + len(indices)) % fold_count)
        start += len(indices)
    return np.asarray(fold_indices == np.arange(fold_count)[:, None])

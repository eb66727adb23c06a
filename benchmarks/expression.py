"""Compares paper A's study on ground-truth correspondences with a scikit-learn implementation.

    python benchmarks/expression.py SCANS [--repeats 3] [--peer-folds 3]

SCANS contains `manifest.csv` and `truth/<id>.npz` (`vertices`, `landmarks`, `landmark_names`).
scikit-learn runs only the first folds, because all 1,000 would take over an hour. Its time excludes
alignment, whereas fexframe's time includes alignment in every fold.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from in_process import InProcessRuntime
from scipy.spatial import KDTree
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from fexframe.cache import Cache
from fexframe.classification.cross_validation import cross_validate
from fexframe.classification.splits import plan_cross_validation
from fexframe.data import stack_landmarks
from fexframe.geometry.transforms import fit_similarity, spline_warp
from fexframe.io.templates import load_template
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.observations import LabelledDataset, Observation
from fexframe.studies.runner import load_study
from fexframe_plugins.studies.expression.results import ClassificationResult

STUDY_PATH = Path(__file__).parents[1] / "examples" / "expression.toml"
PARAMETER_GRID = {"C": [1, 10, 100], "gamma": [0.1, 1, 10]}
COMPONENT_COUNTS = {"happiness": 2, "surprise": 2}


def load_ground_truth_dataset(directory, plan):
    """Return each scan's ground-truth vertices at the indices nearest to the built-in template."""
    template = load_template()
    reference = np.load(directory / "truth" / f"{plan.neutrals[0].id}.npz")
    landmarks = stack_landmarks(template.face.landmarks, reference["landmark_names"])
    transform = fit_similarity(landmarks, reference["landmarks"], scale=None)
    points = spline_warp(transform(template.vertices), transform(landmarks), reference["landmarks"])
    indices = KDTree(reference["vertices"]).query(points)[1]
    valid_mask = np.ones(len(indices), bool)

    def load_observation(record, neutral=None):
        vertices = np.load(directory / "truth" / f"{record.id}.npz")["vertices"][indices]
        return Observation(record.subject, vertices.astype(np.float32), valid_mask, neutral)

    neutrals = {record.subject: load_observation(record) for record in plan.neutrals}
    observations = [load_observation(record, neutrals[record.subject]) for record in plan.scans]
    return LabelledDataset(template, observations, plan.labels)


def predict_peer_fold(residuals, labels, train_mask):
    """Yield the test predictions for FEx-D, FEx-D' and their concatenation."""

    def fit_components(row_mask, component_count):
        svd = TruncatedSVD(component_count, algorithm="arpack", random_state=0)
        return svd.fit(residuals[row_mask]).components_

    projections = residuals @ fit_components(train_mask, 13).T
    class_components = [
        fit_components(train_mask & (labels == label), COMPONENT_COUNTS.get(label, 6))
        for label in np.unique(labels)
    ]
    alpha = 1.5 / residuals.shape[1]  # The L1 and L2 penalties are both 1.
    regressor = ElasticNet(alpha, l1_ratio=1 / 3, fit_intercept=False, precompute=True, tol=1e-8)
    sparse_codes = regressor.fit(np.concatenate(class_components).T, residuals.T).coef_
    blocks = [block - block[train_mask].mean(0) for block in (projections, sparse_codes)]
    concatenation = np.hstack([block / np.sqrt(block[train_mask].var(0).sum()) for block in blocks])
    for features in (projections, sparse_codes, concatenation):
        yield predict_with_svm(features, labels, train_mask)


def predict_with_svm(features, labels, train_mask):
    features = features / (features[train_mask].std() * np.sqrt(features.shape[1]))
    fold_count = min(10, np.unique(labels[train_mask], return_counts=True)[1].max())
    search = GridSearchCV(SVC(), PARAMETER_GRID, cv=fold_count)
    search.fit(features[train_mask], labels[train_mask])
    return search.best_estimator_.set_params(break_ties=True).predict(features[~train_mask])


def compare_with_peer(dataset, plan, aligner, scores_by_method, fold_count):
    """Return scikit-learn's CPU seconds per fold, and whether each prediction is fexframe's."""
    subjects, labels = np.array(plan.subjects), np.array(dataset.labels)
    folds, seconds, agreements = plan.repetitions[0], [], []
    indices = np.flatnonzero(np.isin(subjects, np.concatenate(folds)))
    observations = [dataset.observations[index] for index in indices]
    for test_subjects in folds[:fold_count]:
        train_mask = ~np.isin(subjects[indices], test_subjects)
        train_observations = list(itertools.compress(observations, train_mask))
        fitted_aligner = fit_aligner(aligner, train_observations, dataset.template)
        samples = align_observations(
            fitted_aligner, observations, dataset.template, by_subject=True
        )
        residuals = np.array([sample.residual.ravel() for sample in samples], np.float64)
        start = time.process_time()
        peer_predictions = list(predict_peer_fold(residuals, labels[indices], train_mask))
        seconds.append(time.process_time() - start)
        for expected, scores in zip(peer_predictions, scores_by_method.values(), strict=True):
            actual = np.array(plan.classes)[scores.predicted_classes[0, indices[~train_mask]]]
            agreements += list(actual == expected)
    return np.mean(seconds), agreements


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scans", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-folds", type=int, default=3)
    arguments = parser.parse_args()
    overrides = [f"dataset.path={arguments.scans}", f"evaluation.repeats={arguments.repeats}"]
    variants = load_study(STUDY_PATH, overrides)[2]
    study = next(iter(variants.values()))
    plan = plan_cross_validation(study.dataset.records(), study.evaluation, needs_neutral=True)
    dataset = load_ground_truth_dataset(arguments.scans, plan)
    runtime = InProcessRuntime(1, Cache(None))
    methods = {name: variant.method for name, variant in variants.items()}
    cross_validate(dataset, methods, [plan.repetitions[0][:2]], runtime)  # Compiles the solver.
    start = time.process_time()
    scores_by_method = cross_validate(dataset, methods, plan.repetitions, runtime)
    seconds = (time.process_time() - start) / sum(map(len, plan.repetitions))
    for name, scores in scores_by_method.items():
        print(f"{name}: {ClassificationResult(plan, scores).trials['correct'].mean():.1%}")
    print(f"fexframe: {seconds:.2f} CPU s per fold, over {len(plan.repetitions)} repetitions")
    if fold_count := arguments.peer_folds:
        peer_seconds, agreements = compare_with_peer(
            dataset, plan, study.aligner, scores_by_method, fold_count
        )
        print(f"scikit-learn: {peer_seconds:.2f} CPU s per fold, over {fold_count} folds")
        print(
            f"{peer_seconds / seconds:.1f} times faster; "
            f"{sum(agreements)} of {len(agreements)} predictions are equal"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

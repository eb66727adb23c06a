"""Paired comparisons of the metrics of score matrices."""

import numpy as np
import pytest

from fexframe import Trials, create
from fexframe.stats import METRICS, ScoreMatrix


def build_trials(scores, far=0.01):
    """Return trials of (probes, subjects) `scores`, with an equal run of rows for each subject."""
    probe_count, subject_count = scores.shape
    true_indices = np.arange(probe_count) * subject_count // probe_count
    columns = {
        "scores": scores,
        "expected": true_indices,
        "correct": ScoreMatrix(scores, true_indices).ranks == 1,
        "far": np.full(probe_count, far),
    }
    return Trials(tuple(map(str, range(subject_count))), true_indices, columns)


def compute_p_values(first, second):
    return [create("metric", name).compare(first, second)[1] for name in METRICS]


def simulate_two_methods(rng, subject_count, advantage=0.0):
    """Return trials with random subject and subject-by-method effects, on different scales."""
    true_indices = np.repeat(np.arange(subject_count), 4)
    genuine_mask = true_indices[:, None] == np.arange(subject_count)
    common_scores = 0.4 * rng.normal(size=(subject_count, subject_count))[true_indices]
    common_scores += genuine_mask * rng.normal(2.2, 0.6, subject_count)[true_indices, None]

    def draw_scores(offset):
        interaction = genuine_mask * rng.normal(offset, 0.5, subject_count)[true_indices, None]
        noise = rng.normal(0, 0.3, subject_count) + rng.normal(0, 0.8, genuine_mask.shape)
        return common_scores + interaction + noise

    return build_trials(draw_scores(advantage)), build_trials(50 * draw_scores(0) - 7)


def test_compare_gives_narrower_interval_than_estimate():
    noise = np.random.default_rng(1).normal(size=(120, 30))
    genuine_mask = np.repeat(np.eye(30), 4, axis=0)
    low_accuracy, high_accuracy = (
        build_trials((noise + mean * genuine_mask).round(1)) for mean in (1.5, 1.6)
    )
    metric = create("metric", "d_prime")
    estimate, (difference, _) = (
        metric.estimate(low_accuracy),
        metric.compare(high_accuracy, low_accuracy),
    )
    assert estimate.low < estimate.value < estimate.high and estimate.high - estimate.low > 0.2
    assert 0.08 < difference.low < difference.value < difference.high < 0.12


def test_compare_controls_type_one_error_and_detects_effect():
    rng = np.random.default_rng(0)
    null_p_values = np.array([compute_p_values(*simulate_two_methods(rng, 12)) for _ in range(100)])
    assert ((null_p_values < 0.05).mean(0) <= 0.1).all()
    assert 0.35 < (null_p_values[:, 3] < 0.5).mean() < 0.65
    assert max(compute_p_values(*simulate_two_methods(rng, 30, 1.5))) < 0.01


def test_compare_is_never_significant_with_three_subjects():
    *rate_p_values, d_prime_p = compute_p_values(*map(build_trials, (np.eye(3), 1 - np.eye(3))))
    assert rate_p_values == pytest.approx([0.25] * 3, abs=0.02) and np.isnan(d_prime_p)


def test_compare_skips_verification_rates_at_different_far():
    scores = np.random.default_rng(0).normal(size=(30, 30)) + 2 * np.eye(30)
    trials = build_trials(scores, 0.3), build_trials(scores, 0.01)
    difference, p = create("metric", "verification_rate").compare(*trials)
    assert np.isnan(p) and np.isnan(difference.value)
    assert create("metric", "eer").compare(*trials)[1] == 1

import numpy as np
import pytest

from fexframe.stats.resampling import (
    apply_holm_correction,
    bootstrap_ratio,
    bootstrap_statistic,
    run_sign_flip_test,
)


def test_bootstrap_interval_is_invariant_to_repeated_trials():
    correct_counts, trial_counts = np.arange(12.0), np.full(12, 12.0)
    estimate = bootstrap_ratio(correct_counts, trial_counts)
    assert estimate.low < estimate.value < estimate.high
    assert bootstrap_ratio(100 * correct_counts, 100 * trial_counts) == estimate
    generic_estimate = bootstrap_statistic(
        lambda weights: weights @ correct_counts / (weights @ trial_counts), 12
    )
    assert generic_estimate.low == pytest.approx(estimate.low, abs=0.02)


def test_sign_flip_test_detects_small_consistent_difference():
    differences = np.ones(15)
    assert bootstrap_ratio(differences, np.full(15, 20.0)).value == pytest.approx(0.05)
    assert run_sign_flip_test(differences) < 0.01
    assert run_sign_flip_test(0 * differences) == 1


def test_holm_correction_scales_by_rank_and_is_monotonic():
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])

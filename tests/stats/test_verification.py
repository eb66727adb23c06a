import numpy as np
import pytest
from sklearn.metrics import roc_curve, top_k_accuracy_score

from fexframe.stats.resampling import apply_holm_correction
from fexframe.stats.verification import ScoreMatrix, count_required_pairs

# The genuine scores are 9, 5, 6, and the impostor scores 7, 5, 5, 3, 2, 1.
TIED_SCORES = np.array([[9, 5, 1], [5, 5, 2], [3, 7, 6.0]])


@pytest.fixture
def random_matrix():
    true_indices = np.arange(120) % 30
    scores = np.random.default_rng(1).normal(size=(120, 30)) + 1.5 * np.eye(30)[true_indices]
    return ScoreMatrix(scores.round(1), true_indices, 0.01)


@pytest.mark.parametrize(
    ("far", "expected"), [(0.1, 1 / 3), (1 / 6, 2 / 3), (0.49, 2 / 3), (0.5, 1)]
)
def test_verification_rate_treats_tied_scores_equally(far, expected):
    matrix = ScoreMatrix(TIED_SCORES, np.arange(3), far)
    assert matrix.compute_metrics()[0] == pytest.approx(expected)
    assert matrix.compute_roc(np.array([far]))[0] == pytest.approx(expected)


def test_compute_metrics_matches_closed_form_values():
    matrix = ScoreMatrix(TIED_SCORES, np.arange(3))
    _, eer, rank_1, d_prime = matrix.compute_metrics()
    assert eer == pytest.approx(1 / 4)  # between (1/6, 1/3) and (1/2, 0)
    assert rank_1 == pytest.approx(1 / 3)
    assert matrix.compute_cmc() == pytest.approx([1 / 3, 1, 1])
    assert d_prime == pytest.approx((20 / 3 - 23 / 6) / np.sqrt((26 / 9 + 149 / 36) / 2))


def test_compute_metrics_returns_zero_rates_for_constant_scores():
    *rates, d_prime = ScoreMatrix(np.ones((4, 4)), np.arange(4)).compute_metrics()
    assert rates == [0, 0.5, 0] and np.isnan(d_prime)


def test_compute_metrics_matches_scikit_learn(random_matrix):
    genuine_mask = random_matrix.true_indices[:, None] == np.arange(30)
    far, tar, _ = roc_curve(
        genuine_mask.ravel(), random_matrix.scores.ravel(), drop_intermediate=False
    )
    verification_rate, eer, *_ = random_matrix.compute_metrics()
    assert verification_rate == pytest.approx(tar[far <= 0.01].max())
    assert eer == pytest.approx(np.interp(0, far + tar - 1, far))


def test_compute_cmc_matches_scikit_learn(random_matrix):
    untied_scores = random_matrix.scores + np.random.default_rng(2).random((120, 30)) / 99
    expected = top_k_accuracy_score(random_matrix.true_indices, untied_scores, k=5)
    cmc = ScoreMatrix(untied_scores, random_matrix.true_indices).compute_cmc()
    assert cmc[4] == pytest.approx(expected)


def test_compute_metrics_weights_subjects_like_scikit_learn(random_matrix):
    counts, true_indices = np.arange(30) % 3, random_matrix.true_indices
    genuine_mask = true_indices[:, None] == np.arange(30)
    weights = counts[true_indices][:, None] * np.where(genuine_mask, 1, counts)
    far, tar, _ = roc_curve(
        genuine_mask.ravel(),
        random_matrix.scores.ravel(),
        sample_weight=weights.ravel(),
        drop_intermediate=False,
    )
    assert random_matrix.compute_metrics(counts)[0] == pytest.approx(tar[far <= 0.01].max())


def test_compute_metrics_counts_unscored_probe_as_error():
    scores = np.eye(4)
    scores[3] = np.nan
    metrics = ScoreMatrix(scores, np.arange(4)).compute_metrics()
    assert metrics[[0, 2]] == pytest.approx([0.75, 0.75])


def test_count_required_pairs_follows_rule_of_three():
    assert [count_required_pairs(far) for far in (0.001, 0.01, 0.4)] == [3000, 300, 8]


def test_apply_holm_correction_ignores_nan():
    expected = pytest.approx([0.02, np.nan, 0.02], nan_ok=True)
    assert apply_holm_correction([0.02, np.nan, 0.01]) == expected

import numpy as np
import pytest

from fexframe.errors import FexframeError
from fexframe.stats.asymmetry import run_asymmetry_anova


def generate_copies(rng, subjects, directional=0.0, fluctuating=1.0):
    symmetric, asymmetric = rng.normal(size=(2, subjects.max() + 1, 5, 3))[:, subjects]
    asymmetric = directional + fluctuating * asymmetric + 0.2 * rng.normal(size=symmetric.shape)
    symmetric = 4 * symmetric + 0.2 * rng.normal(size=symmetric.shape)
    return symmetric + asymmetric, symmetric - asymmetric


def test_asymmetry_anova_matches_least_squares():
    subjects = np.repeat(np.arange(10), [2, 2, 3, 1, 2, 2, 2, 1, 2, 2])
    originals, mirrored = generate_copies(np.random.default_rng(0), subjects, directional=1.5)
    anova = run_asymmetry_anova(originals, mirrored, subjects, permutation_count=199)
    responses = np.concatenate([originals, mirrored]).reshape(38, -1)
    individual, side = np.eye(10)[np.tile(subjects, 2)], np.repeat([[0.0], [1.0]], 19, axis=0)
    blocks, residuals = [np.ones((38, 1)), individual, side, individual * side], []
    for count in range(1, 5):
        design = np.hstack(blocks[:count])
        residuals.append(np.sum((responses - design @ np.linalg.pinv(design) @ responses) ** 2))
    squares, df = -np.diff([*residuals, 0]), np.array([9, 1, 9, 18])
    table, mean_squares = np.array(list(anova.rows.values())), squares / df
    assert table[:, :3] == pytest.approx(np.column_stack([df, squares, squares / residuals[0]]))
    assert table[:3, 3] == pytest.approx(mean_squares[:3] / mean_squares[[2, 2, 3]])
    assert (table[:3, 4] < 0.03).all()


def test_asymmetry_anova_controls_type_one_error():
    rng, subjects, rejections = np.random.default_rng(1), np.repeat(np.arange(12), 2), []
    for seed in range(300):
        options = {"permutation_count": 39, "seed": seed}
        first = run_asymmetry_anova(*generate_copies(rng, subjects), subjects, **options)
        second = run_asymmetry_anova(*generate_copies(rng, subjects, 1, 0), subjects, **options)
        test = first.directional_test
        p_values = test.p, test.point_p_corrected.min(), second.rows["fluctuating"][4]
        rejections.append(np.array(p_values) <= 0.05)
    assert np.mean(rejections, axis=0) == pytest.approx([0.05] * 3, abs=0.035)


def test_fluctuating_asymmetry_is_untested_without_repeats():
    copies = generate_copies(np.random.default_rng(2), np.arange(5))
    rows = run_asymmetry_anova(*copies, np.arange(5), permutation_count=19).rows
    assert "error" not in rows and np.isnan(rows["fluctuating"][3:]).all()
    with pytest.raises(FexframeError, match="at least 3 subjects, and has 2"):
        run_asymmetry_anova(*copies, np.arange(5) % 2)

import itertools

import numpy as np
import pytest
import scipy

from fexframe.geometry import build_rotation_matrix
from fexframe.stats.anova import run_procrustes_anova
from fexframe.stats.procrustes import compute_principal_components, superimpose_shapes


def encode_factor(codes):
    return 1.0 * (np.asarray(codes)[:, None] == np.unique(codes)[1:])


def compute_permanova_squares(responses, blocks):
    """Return each block's sequential sum of squares from distances, as `adonis2` computes it."""
    rows = responses.reshape(len(responses), -1)
    centring = np.eye(len(rows)) - 1 / len(rows)
    gower = -0.5 * centring @ scipy.spatial.distance.cdist(rows, rows, "sqeuclidean") @ centring
    design, explained_squares = np.ones((len(rows), 1)), [0.0]
    for block in blocks:
        design = np.hstack([design, block])
        explained_squares.append(np.trace(design @ np.linalg.pinv(design) @ gower))
    return np.diff([*explained_squares, np.trace(gower)])


def test_anova_matches_permanova_with_one_scan_per_subject():
    rng = np.random.default_rng(0)
    responses, age = rng.normal(size=(23, 7, 3)), rng.uniform(5, 80, (23, 1))
    group = encode_factor(np.arange(23) % 3)
    terms = {"age": age, "group": group, "age:group": age * group}
    rows = run_procrustes_anova(responses, terms, np.arange(23), permutation_count=19)
    squares, df = compute_permanova_squares(responses, terms.values()), np.array([1, 2, 2, 17])
    assert [row.df for row in rows] == list(df)
    assert [row.ss for row in rows] == pytest.approx(squares)
    assert [row.r2 for row in rows] == pytest.approx(squares / squares.sum())
    assert [row.f for row in rows[:3]] == pytest.approx((squares / df)[:3] / (squares[3] / 17))
    design = np.hstack([np.ones((23, 1)), age, group])
    expected = np.linalg.lstsq(design, responses.reshape(23, -1))[0][2:]
    assert rows[1].coefficients.reshape(2, -1) == pytest.approx(expected)


def test_anova_matches_permanova_with_unbalanced_visits():
    subjects, visits = np.repeat(np.arange(12), 2)[:-3], np.tile([0, 1], 12)[:-3]
    order = np.random.default_rng(1).permutation(21)
    subjects, visit = subjects[order], encode_factor(visits[order])
    responses, group = np.random.default_rng(2).normal(size=(21, 4, 3)), encode_factor(subjects % 2)
    terms = {"group": group, "visit": visit, "group:visit": group * visit}
    rows = run_procrustes_anova(responses, terms, subjects, permutation_count=19)
    within_rows = [row for row in rows if row.stratum == "within"]
    blocks = encode_factor(subjects), visit, group * visit
    between_ss, *squares = compute_permanova_squares(responses, blocks)
    assert [(row.term, row.df) for row in within_rows] == [
        ("visit", 1),
        ("group:visit", 1),
        ("", 8),
    ]
    assert [row.ss for row in within_rows] == pytest.approx(squares)
    assert sum(row.ss for row in rows if row.stratum == "between") == pytest.approx(between_ss)
    primary_strata = {row.term: row.stratum for row in rows if row.term and row.is_primary}
    assert primary_strata == {"group": "between", "visit": "within", "group:visit": "within"}


def test_paired_p_matches_exact_sign_flips():
    responses = np.random.default_rng(3).normal(size=(2, 6, 1, 1))
    responses[1] += 0.8
    differences = (responses[1] - responses[0]).ravel()
    sums = np.abs(np.array(list(itertools.product([-1, 1], repeat=6))) @ differences)
    terms, subjects = {"visit": encode_factor(np.repeat([0, 1], 6))}, np.tile(np.arange(6), 2)
    rows = run_procrustes_anova(
        responses.reshape(12, 1, 1), terms, subjects, permutation_count=9999
    )
    (row,) = (row for row in rows if row.term)
    assert row.f == pytest.approx(scipy.stats.ttest_1samp(differences, 0).statistic ** 2)
    assert row.p == pytest.approx(np.mean(sums >= abs(differences.sum()) - 1e-12), abs=0.015)


def test_anova_controls_type_one_error_with_visits_and_covariate():
    rng, subjects = np.random.default_rng(40), np.repeat(np.arange(20), 2)[2:-1]
    visit, rejections = encode_factor(np.tile([0, 1], 20)[2:-1]), []
    for seed in range(300):
        group = encode_factor(rng.permutation(20) % 2)[subjects]
        age = rng.normal(size=(20, 1))[subjects] + group
        responses = 3 * rng.normal(size=(20, 6, 3))[subjects] + rng.normal(size=(37, 6, 3))
        responses += 4 * (age + visit)[..., None]
        terms = {"age": age, "group": group, "visit": visit, "group:visit": group * visit}
        rows = run_procrustes_anova(responses, terms, subjects, permutation_count=39, seed=seed)
        tests = [row.test for row in rows if row.is_primary and "group" in row.term]
        rejections.append([p <= 0.05 for t in tests for p in (t.p, t.point_p_corrected.min())])
    assert np.mean(rejections, axis=0) == pytest.approx([0.05] * 4, abs=0.035)


@pytest.mark.parametrize(
    ("second_block", "noise", "reason"),
    [
        (np.full((6, 1), 0.1), 1, "constant"),
        (3 * encode_factor([0, 0, 0, 1, 1, 1]), 1, "confounded"),
        (np.eye(6), 1, "no residual degrees"),
        (np.arange(6.0)[:, None], 0, "no residual variation"),
    ],
)
def test_anova_returns_nan_and_reason_for_untestable_term(second_block, noise, reason):
    responses = 0.7 + noise * np.random.default_rng(5).normal(size=(6, 2, 3))
    terms = {"first": encode_factor([0, 0, 0, 1, 1, 1]), "second": second_block}
    row = run_procrustes_anova(responses, terms, np.arange(6), permutation_count=19)[1]
    assert reason in row.reason and np.isnan([row.ss, row.r2, row.f, row.p]).all()


def test_superimposition_removes_pose_and_size_but_not_reflection():
    rng = np.random.default_rng(6)
    reference = rng.normal(size=(9, 3))
    shapes = reference + 0.05 * rng.normal(size=(5, 9, 3))
    transformed_shapes = [
        rng.uniform(0.1, 50) * shape @ build_rotation_matrix(*rng.uniform(-180, 180, 3)) + 7
        for shape in shapes
    ]
    aligned_shapes = superimpose_shapes(shapes, reference)
    assert superimpose_shapes(np.array(transformed_shapes), reference) == pytest.approx(
        aligned_shapes, abs=1e-8
    )
    distance = scipy.spatial.procrustes(shapes[0], shapes[1])[2] ** 0.5
    assert np.linalg.norm(aligned_shapes[0] - aligned_shapes[1]) == pytest.approx(
        distance, rel=0.01
    )
    pair = superimpose_shapes(np.array([reference, -reference]), reference, scale=False)
    assert np.linalg.norm(pair[0] - pair[1]) > 1
    assert np.linalg.norm(pair[0]) == pytest.approx(np.linalg.norm(reference - reference.mean(0)))


@pytest.mark.parametrize(("scan_count", "expected_count"), [(4, 3), (30, 5)])
def test_principal_components_match_svd(scan_count, expected_count):
    shapes = np.random.default_rng(7).normal(size=(scan_count, 4, 3))
    components, fractions = compute_principal_components(shapes, 5)
    _, values, vectors = np.linalg.svd((shapes - shapes.mean(0)).reshape(scan_count, -1))
    assert fractions == pytest.approx((values**2 / np.sum(values**2))[:expected_count])
    cosines = np.vecdot(components.reshape(expected_count, -1), vectors[:expected_count])
    assert np.abs(cosines) == pytest.approx(1)

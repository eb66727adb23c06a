"""Directional and fluctuating asymmetry: the ANOVA of individual by side."""

from collections.abc import Iterator

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.stats.permutation import (
    MIN_SUBJECT_COUNT,
    TIE_FACTOR,
    PermutationTest,
    average_by_index,
    iterate_batch_sizes,
    run_permutation_test,
    sum_point_squares,
)


@attrs.frozen(eq=False)
class AsymmetryAnova:
    """The result of `run_asymmetry_anova`.

    Attributes:
        rows: The df, sum of squares, R2, F and p of `individual`, `directional`, `fluctuating`
            and, with repeat scans, `error`. A value that does not apply is NaN.
        directional: (n, 3) the mean of original minus mirror image.
        directional_test: Its p-values.
        fluctuating: (n,) the standard deviation of original minus mirror image over subjects.
    """

    rows: dict[str, tuple[int, float, float, float, float]]
    directional: Array
    directional_test: PermutationTest
    fluctuating: Array


def run_asymmetry_anova(
    originals: Array,
    mirrored: Array,
    subjects: Array,
    *,
    permutation_count: int = 999,
    seed: int = 0,
) -> AsymmetryAnova:
    """Fit individual, side and their interaction to shapes and their mirror images.

    Both main effects are tested against the interaction, and that against repeat scans.

    Args:
        originals: (scans, n, 3) coordinates.
        mirrored: Their reflected and relabelled copies, superimposed together with `originals`.
        subjects: (scans,) subject labels. A subject's scans must be repeats of one another.
        permutation_count: The number of random permutations of each test.
        seed: The seed of the permutations.

    Raises:
        FexframeError: There are fewer than 3 subjects, or their asymmetry does not vary.
    """
    indices = np.unique(subjects, return_inverse=True)[1]
    counts, rng = np.bincount(indices), np.random.default_rng(seed)
    if (subject_count := len(counts)) < MIN_SUBJECT_COUNT:
        raise FexframeError(
            f"it needs at least {MIN_SUBJECT_COUNT} subjects, and has {subject_count}"
        )
    # Over both copies of a scan, sums of squares are half those of their sum and difference.
    individual_squares, symmetric_error = _partition_squares(originals + mirrored, indices)
    differences = originals - mirrored
    fluctuating_squares, asymmetric_error = _partition_squares(differences, indices)
    if fluctuating_squares.sum() <= 1e-20 * np.vdot(originals, originals):
        raise FexframeError("the asymmetry does not vary between subjects")
    directional, means = differences.mean(0), average_by_index(differences, indices)
    effect = len(indices) * np.sum(directional**2, axis=1)
    residual = fluctuating_squares.sum(0)

    def iterate_signs() -> Iterator[Array]:
        for size in iterate_batch_sizes(permutation_count):
            yield rng.choice([-1.0, 1.0], (size, subject_count))

    effects = (
        sum_point_squares(np.tensordot(signs * counts, means, 1)[:, None]) / len(indices)
        for signs in iterate_signs()
    )
    test = run_permutation_test(effect, residual, ((e, effect + residual - e) for e in effects))
    # This exchanges the symmetric and the asymmetric deviation of random subjects.
    ss_differences = individual_squares.sum(1) - fluctuating_squares.sum(1)
    threshold = ss_differences.sum() - (1 - TIE_FACTOR) * np.abs(ss_differences).sum()
    exceeding_count = sum(np.sum(signs @ ss_differences >= threshold) for signs in iterate_signs())
    sources = {
        "individual": (subject_count - 1, individual_squares.sum() / 2),
        "directional": (1, effect.sum() / 2),
        "fluctuating": (subject_count - 1, residual.sum() / 2),
    }
    tests = {
        "individual": ("fluctuating", (1 + exceeding_count) / (1 + permutation_count)),
        "directional": ("fluctuating", test.p),
    }
    if error_df := 2 * (len(indices) - subject_count):
        sources["error"] = error_df, (symmetric_error + asymmetric_error) / 2
    if np.sum(counts > 1) >= MIN_SUBJECT_COUNT and asymmetric_error > 0:
        differences -= directional
        tests["fluctuating"] = "error", _test_subjects(differences, indices, permutation_count, rng)
    total_ss = sum(ss for _, ss in sources.values())
    mean_squares = {name: ss / df for name, (df, ss) in sources.items()}
    rows = {}
    for name, (df, ss) in sources.items():
        denominator, p = tests.get(name, ("", np.nan))
        f = mean_squares[name] / mean_squares.get(denominator, np.nan)
        rows[name] = df, float(ss), float(ss / total_ss), float(f), float(p)
    return AsymmetryAnova(rows, directional, test, np.sqrt(means.var(0, ddof=1).sum(1)))


def _partition_squares(values: Array, indices: Array) -> tuple[Array, float]:
    """Return the (subjects, n) between-subject squares, and the within-subject sum of squares."""
    means = average_by_index(values, indices)
    error = sum(np.sum((row - means[i]) ** 2) for row, i in zip(values, indices, strict=True))
    means -= values.mean(0)
    return np.bincount(indices)[:, None] * sum_point_squares(means[:, None]), float(error)


def _test_subjects(
    residuals: Array, indices: Array, permutation_count: int, rng: np.random.Generator
) -> float:
    """Return the p-value of the between-subject sum of squares, by permuting scans."""
    rows = residuals.reshape(len(residuals), -1)
    gram, (first, second) = rows @ rows.T, np.nonzero(indices[:, None] == indices)
    weights = 1 / np.bincount(indices)[indices[first]]
    threshold = weights @ gram[first, second] * TIE_FACTOR
    orders = (rng.permutation(len(rows)) for _ in range(permutation_count))
    exceeding_count = sum(
        weights @ gram[order[first], order[second]] >= threshold for order in orders
    )
    return float((1 + exceeding_count) / (1 + permutation_count))

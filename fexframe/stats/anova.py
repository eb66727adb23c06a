"""Procrustes ANOVA and regression, in a between-subject and a within-subject stratum."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.stats.permutation import (
    MIN_SUBJECT_COUNT,
    PermutationTest,
    average_by_index,
    iterate_batch_sizes,
    run_permutation_test,
    sum_point_squares,
)

type Stratum = Literal["between", "within"]

_RANK_TOLERANCE = 1e-7
_MIN_WITHIN_FRACTION = 0.25


@attrs.frozen(eq=False)
class AnovaRow:
    """One source of variation. A value that cannot be computed is NaN or None.

    Attributes:
        term: The name of the term; "" for the residual of the stratum.
        stratum: "between" or "within" subjects.
        df: The degrees of freedom.
        ss: The sequential sum of squares, over all coordinates.
        r2: The fraction of the total sum of squares.
        f: The ratio of the mean square to that of the stratum's residual.
        test: The permutation p-values.
        coefficients: (k, n, d) the effect of each column, adjusted for the earlier terms.
        is_primary: False for the secondary stratum of a term that varies in both strata.
        reason: Why there is no test.
    """

    term: str
    stratum: Stratum
    df: int
    ss: float = np.nan
    r2: float = np.nan
    f: float = np.nan
    test: PermutationTest | None = None
    coefficients: Array | None = None
    is_primary: bool = True
    reason: str = ""

    @property
    def p(self) -> float:
        """The p-value over all points."""
        return self.test.p if self.test else np.nan


def run_procrustes_anova(
    responses: Array,
    terms: Mapping[str, Array],
    subjects: Array,
    *,
    permutation_count: int = 999,
    seed: int = 0,
    strata: Collection[Stratum] = ("between", "within"),
) -> list[AnovaRow]:
    """Return the sequential ANOVA table, with the strata of R's `aov(... + Error(subject))`.

    Each test permutes the residuals of the earlier terms (Freedman and Lane 1983): as whole
    subjects between subjects, and among each subject's rows within subjects.

    Args:
        responses: (rows, n, d) superimposed coordinates. Average repeat scans first.
        terms: The (rows, k) design columns of each term, in order, without an intercept. The name
            of an interaction contains ":".
        subjects: (rows,) subject labels.
        permutation_count: The number of random permutations of each test.
        seed: The seed of the permutations.
        strata: The strata to return.
    """
    indices = np.unique(subjects, return_inverse=True)[1]
    row_counts = np.bincount(indices)
    blocks = {name: block - block.mean(0) for name, block in terms.items()}
    primary_strata = _select_primary_strata(blocks, indices)
    total_ss = float(responses.var(0).sum() * len(responses))
    options = _Options(
        primary_strata, total_ss, 1e-20 * np.vdot(responses, responses), permutation_count, seed
    )
    means = average_by_index(responses, indices)
    block_means = {name: average_by_index(block, indices) for name, block in blocks.items()}
    scales = {name: _compute_column_norms(block) for name, block in blocks.items()}
    rows = []
    if "between" in strata:
        # A missed visit shifts a subject's mean, so the within-subject main effects enter first.
        names = sorted(blocks, key=lambda name: primary_strata[name] == "between" or ":" in name)
        ordered_blocks = {name: block_means[name] for name in names}
        model = _StratumModel("between", means, row_counts, np.zeros(len(means), int), options)
        rows += model.test_terms(ordered_blocks, scales)
    if "within" in strata and len(indices) > len(means):
        deviations = {name: block - block_means[name][indices] for name, block in blocks.items()}
        weights = np.ones(len(indices))
        model = _StratumModel("within", responses - means[indices], weights, indices, options)
        rows += model.test_terms(deviations, scales)
    return rows


@attrs.frozen
class _Options:
    primary_strata: Mapping[str, Stratum]
    total_ss: float
    rounding_ss: float
    permutation_count: int
    seed: int


@attrs.frozen(eq=False)
class _StratumModel:
    """Weighted least squares on rows that are exchangeable where `block_indices` are equal."""

    stratum: Stratum
    responses: Array
    weights: Array
    block_indices: Array
    options: _Options

    def test_terms(
        self, blocks: Mapping[str, Array], scales: Mapping[str, Array]
    ) -> list[AnovaRow]:
        options, sqrt_weights = self.options, np.sqrt(self.weights)[:, None]
        basis = (
            sqrt_weights / np.linalg.norm(sqrt_weights)
            if self.stratum == "between"
            else sqrt_weights[:, :0]
        )
        intercept_count, spans, estimators = basis.shape[1], {}, {}
        for name, block in blocks.items():
            columns, estimators[name] = _orthogonalise_columns(
                sqrt_weights * block / scales[name], basis
            )
            spans[name] = slice(basis.shape[1], basis.shape[1] + columns.shape[1])
            basis = np.hstack([basis, columns])
        absorbed_df = 0 if intercept_count else int(self.block_indices.max()) + 1
        residual_df = len(basis) - absorbed_df - basis.shape[1]
        projections = np.tensordot((basis * sqrt_weights).T, self.responses, 1)

        def compute_residuals(column_count: int) -> Array:
            fitted = np.tensordot(
                basis[:, :column_count] / sqrt_weights, projections[:column_count], 1
            )
            return np.asarray(np.subtract(self.responses, fitted, out=fitted))

        residual = self.weights @ sum_point_squares(compute_residuals(basis.shape[1])[:, None])
        rows = []
        for name, span in spans.items():
            df, is_primary = span.stop - span.start, options.primary_strata[name] == self.stratum
            row = AnovaRow(name, self.stratum, df, is_primary=is_primary)
            if df == 0:
                reason = "it is constant, or confounded with other terms"
                rows += [attrs.evolve(row, reason=reason)] * is_primary
            elif reason := self._get_untestable_reason(basis[:, span], residual_df, residual.sum()):
                rows.append(attrs.evolve(row, reason=reason))
            else:
                effect, estimator = sum_point_squares(projections[span]), estimators[name]
                batches = self._permute(compute_residuals(span.start), basis * sqrt_weights, span)
                ss = float(effect.sum())
                row = attrs.evolve(
                    row,
                    ss=ss,
                    r2=ss / options.total_ss,
                    f=float(ss / df / (residual.sum() / residual_df)),
                    test=run_permutation_test(effect, residual, batches),
                    coefficients=None
                    if estimator is None
                    else np.tensordot(estimator / scales[name][:, None], projections[span], 1),
                )
                rows.append(row)
        ss = float(residual.sum())
        r2 = ss / options.total_ss if options.total_ss > options.rounding_ss else np.nan
        return [*rows, AnovaRow("", self.stratum, residual_df, ss, r2)]

    def _get_untestable_reason(self, columns: Array, residual_df: int, residual_ss: float) -> str:
        subject_count = len(columns)
        if self.stratum == "within":
            subject_count = len(set(self.block_indices[np.abs(columns).max(1) > _RANK_TOLERANCE]))
        if subject_count < MIN_SUBJECT_COUNT:
            return f"it needs at least {MIN_SUBJECT_COUNT} subjects, and has {subject_count}"
        if residual_df < 1:
            return "the terms leave no residual degrees of freedom"
        return "there is no residual variation" if residual_ss <= self.options.rounding_ss else ""

    def _permute(
        self, residuals: Array, basis: Array, span: slice
    ) -> Iterator[tuple[Array, Array]]:
        """Permute the design instead of `residuals`, so that a batch is one matrix product."""
        rng, squares = (
            np.random.default_rng(self.options.seed),
            sum_point_squares(residuals[:, None]),
        )
        ranks = np.argsort(np.argsort(self.block_indices, kind="stable"))
        for size in iterate_batch_sizes(self.options.permutation_count, basis.shape[1]):
            orders = np.argsort(self.block_indices + rng.random((size, len(basis))))[:, ranks]
            projections = np.tensordot(basis[orders].mT, residuals, 1)
            yield (
                sum_point_squares(projections[:, span]),
                self.weights[orders] @ squares - sum_point_squares(projections),
            )


def _compute_column_norms(block: Array) -> Array:
    """Return the column norms of `block`; infinite if constant, to remove rounding error."""
    return np.where(np.ptp(block, axis=0) > 0, np.linalg.norm(block, axis=0), np.inf)


def _orthogonalise_columns(block: Array, basis: Array) -> tuple[Array, Array | None]:
    """Return the orthonormal columns that `block` adds to `basis`.

    The second value maps projections on them to coefficients; None if `block` loses rank.
    """
    for _ in range(2):  # the second pass removes the rounding error of the first
        block = block - basis @ (basis.T @ block)
    left, values, right = np.linalg.svd(block, full_matrices=False)
    rank = np.sum(values > _RANK_TOLERANCE)
    return left[:, :rank], right.T / values if rank == block.shape[1] else None


def _select_primary_strata(blocks: Mapping[str, Array], indices: Array) -> dict[str, Stratum]:
    strata: dict[str, Stratum] = {}
    basis = np.empty((len(indices), 0))
    for name, block in blocks.items():
        columns = _orthogonalise_columns(block / _compute_column_norms(block), basis)[0]
        basis = np.hstack([basis, columns])
        within_ss = np.sum((columns - average_by_index(columns, indices)[indices]) ** 2)
        is_within = within_ss > _MIN_WITHIN_FRACTION * columns.shape[1] + _RANK_TOLERANCE
        strata[name] = "within" if is_within else "between"
    return strata

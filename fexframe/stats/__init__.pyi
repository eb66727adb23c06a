from .anova import AnovaRow, Stratum, run_procrustes_anova
from .asymmetry import run_asymmetry_anova
from .permutation import PermutationTest, average_by_index, sum_point_squares
from .procrustes import compute_centroid_sizes, compute_principal_components, superimpose_shapes
from .repeatability import Repeatability, compute_repeatability
from .resampling import (
    Comparison,
    Estimate,
    bootstrap_difference,
    bootstrap_ratio,
    bootstrap_statistic,
    run_sign_flip_test,
)
from .verification import METRICS, ScoreMatrix, count_allowed_false_accepts, count_required_pairs

__all__ = [
    "METRICS",
    "AnovaRow",
    "Comparison",
    "Estimate",
    "PermutationTest",
    "Repeatability",
    "ScoreMatrix",
    "Stratum",
    "average_by_index",
    "bootstrap_difference",
    "bootstrap_ratio",
    "bootstrap_statistic",
    "compute_centroid_sizes",
    "compute_principal_components",
    "compute_repeatability",
    "count_allowed_false_accepts",
    "count_required_pairs",
    "run_asymmetry_anova",
    "run_procrustes_anova",
    "run_sign_flip_test",
    "sum_point_squares",
    "superimpose_shapes",
]

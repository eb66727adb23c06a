"""Metrics of a study's trials."""

from fexframe import Component, hookimpl

_METRICS = {
    "mean": ("mean:Mean", "The mean of any column"),
    "failed": ("mean:FailedFraction", "The fraction of scans that failed"),
    "accuracy": ("classification:Accuracy", "The fraction of correct predictions"),
    "balanced_accuracy": ("classification:BalancedAccuracy", "The mean recall of the classes"),
    "fold_mean": ("classification:FoldMean", "The mean of the folds' accuracies"),
    "fold_sd": ("classification:FoldDeviation", "The standard deviation of the folds' accuracies"),
    "failed_rate": ("classification:FailureRate", "The fraction of trials with no prediction"),
    "verification_rate": ("verification:VerificationRate", "True accepts at the study's `far`"),
    "eer": ("verification:EqualErrorRate", "The equal error rate"),
    "rank_1": ("verification:RankOneRate", "The rank-1 identification rate"),
    "d_prime": ("verification:DPrime", "The separation of genuine and impostor scores"),
    "vertex_mm": ("matching:VertexError", "The error against the true vertices"),
    "expression_mm": ("matching:ExpressionError", "The error relative to the neutral scan"),
    "moving_mm": ("matching:MovingSkinError", "The same, on skin that moved"),
    "surface_mm": ("matching:SurfaceError", "The distance from the true surface"),
    "coverage": ("matching:Coverage", "The fraction of the true surface that the match covers"),
    "folded": ("matching:FoldedFraction", "The fraction of the match that is folded over"),
    "landmark_mm": ("matching:TransferredLandmarkError", "The error of transferred landmarks"),
    "suspect": ("matching:SuspectFraction", "The fraction of suspect matches"),
    "within_10": ("landmarks:WithinTenPercent", "Landmarks within 10% of the pupil distance"),
    "within_5": ("landmarks:WithinFivePercent", "Landmarks within 5% of the pupil distance"),
    "mean_mm": ("landmarks:MeanLandmarkError", "The mean landmark error"),
}


@hookimpl
def fexframe_metrics() -> list[Component]:
    return [
        Component(name, summary, f"{__name__}.{target}")
        for name, (target, summary) in _METRICS.items()
    ]

from .cross_validation import CrossValidationScores, cross_validate
from .method import Method, extract_features, fit_descriptor
from .pipeline import PIPELINE_FILE, Pipeline, Recogniser
from .settings import Evaluation
from .splits import CrossValidationPlan, plan_cross_validation

__all__ = [
    "PIPELINE_FILE",
    "CrossValidationPlan",
    "CrossValidationScores",
    "Evaluation",
    "Method",
    "Pipeline",
    "Recogniser",
    "cross_validate",
    "extract_features",
    "fit_descriptor",
    "plan_cross_validation",
]

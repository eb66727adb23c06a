from .needs import get_texture_renderer, requires_scan, satisfies_needs
from .preprocessing import NO_COLOUR, PreprocessedSample, build_match_plan, preprocess_samples
from .samples import (
    BiometricSample,
    check_columns,
    filter_samples,
    load_dataset_samples,
    load_path_samples,
    select_first_neutrals,
)
from .scoring import LabelledSamples, Scorer
from .settings import Enrolment, EyeDetectionSettings, RowFilter, ScoringMethod, Simulation

__all__ = [
    "NO_COLOUR",
    "BiometricSample",
    "Enrolment",
    "EyeDetectionSettings",
    "LabelledSamples",
    "PreprocessedSample",
    "RowFilter",
    "Scorer",
    "ScoringMethod",
    "Simulation",
    "build_match_plan",
    "check_columns",
    "filter_samples",
    "get_texture_renderer",
    "load_dataset_samples",
    "load_path_samples",
    "preprocess_samples",
    "requires_scan",
    "satisfies_needs",
    "select_first_neutrals",
]

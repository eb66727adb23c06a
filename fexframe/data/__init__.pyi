from .basis import Basis
from .duplicates import reject_cross_subject_duplicates
from .face import LANDMARKS, Face, Landmarks, stack_landmarks
from .mesh import Array, Mesh
from .model import MorphableModel, compute_group_ranks, fit_jointly
from .record import BASIC_EXPRESSIONS, NEUTRAL, KnownTruth, Record, Scan
from .sample import Sample
from .template import Registered, Template
from .trials import Trials
from .view import Image, View

__all__ = [
    "BASIC_EXPRESSIONS",
    "LANDMARKS",
    "NEUTRAL",
    "Array",
    "Basis",
    "Face",
    "Image",
    "KnownTruth",
    "Landmarks",
    "Mesh",
    "MorphableModel",
    "Record",
    "Registered",
    "Sample",
    "Scan",
    "Template",
    "Trials",
    "View",
    "compute_group_ranks",
    "fit_jointly",
    "reject_cross_subject_duplicates",
    "stack_landmarks",
]

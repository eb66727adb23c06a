from .decomposition import ShapeMatrices, build_shape_matrices, decompose_rows, fit_morphable_model
from .label_options import check_labels
from .observations import LabelledDataset, ObservationSet, build_observations
from .quality import compute_compactness, compute_generalisation, compute_specificity
from .settings import ModelDecomposers

__all__ = [
    "LabelledDataset",
    "ModelDecomposers",
    "ObservationSet",
    "ShapeMatrices",
    "build_observations",
    "build_shape_matrices",
    "check_labels",
    "compute_compactness",
    "compute_generalisation",
    "compute_specificity",
    "decompose_rows",
    "fit_morphable_model",
]

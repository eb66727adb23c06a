import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, stack_landmarks


@pytest.fixture(scope="session")
def built_in_faces():
    """One synthetic subject's scans and landmarks, by expression. They are not training data."""
    dataset = create(
        "dataset", "people", subjects=1, expressions=["happiness", "surprise"], landmarks=True
    )
    return {r.expression: Face(r.scan.mesh(), r.scan.landmarks()) for r in dataset.records()}


@pytest.fixture(scope="session")
def compute_errors():
    """The distance from each expected point to the located point."""

    def compute_distances(located_points, expected):
        differences = stack_landmarks(located_points, expected) - stack_landmarks(
            expected, expected
        )
        return np.linalg.norm(differences, axis=1)

    return compute_distances

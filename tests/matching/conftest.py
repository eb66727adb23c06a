import numpy as np
import pytest

import fexframe
from fexframe.geometry import normalise_pose


@pytest.fixture(scope="session")
def true_matches():
    """The ground-truth registration of two built-in subjects, by subject index and expression."""
    template = fexframe.load_template()
    dataset = fexframe.create(
        "dataset", "people", subjects=2, expressions=["happiness"], landmarks=True
    )
    records = dataset.records()
    subjects, matches = sorted({record.subject for record in records}), {}
    for record in records:
        scan = record.scan
        face, frame = normalise_pose(
            fexframe.Face(scan.mesh(), scan.landmarks()), template.face.landmarks
        )
        supported = np.ones(len(template.vertices), bool)
        match = fexframe.Registered(template, face, frame(scan.truth().vertices), supported)
        matches[subjects.index(record.subject), record.expression] = match
    return matches

"""Trains the model with which `predict` detects a face at rest when no neutral scan is given.

    fexframe match SCANS -o MATCHED --set strategy=one-step
    python tools/train_rest_model.py MATCHED [MATCHED ...]

Every subject needs a neutral scan, matched to the built-in head. The built-in synthetic subjects'
expressions are added to those of the scans.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import attrs
import numpy as np
import scipy

import fexframe
from fexframe.classification.rest.model import DEFAULT_MODEL_PATH, REST_MODEL_FORMAT, RestModel
from fexframe.data import NEUTRAL, Array, Template
from fexframe.geometry.head.support import get_visible_vertex_mask
from fexframe.geometry.transforms import fit_similarity
from fexframe.kinds import Needs
from fexframe.matching.inputs import resolve_records
from fexframe.matching.plan import MatchPlan
from fexframe.shape_models.observations import build_observations

POINT_COUNT = 300
IDENTITY_COMPONENT_COUNT = 30
SYNTHETIC_SUBJECT_COUNT = 4
SKIN_NOISE_MM = 0.6
APERTURE_NOISE_MM = 2.0  # a matcher may open closed lips, which resembles an expression

type Shapes = dict[tuple[str, str], Array]
"""(n, 3) vertices by subject and expression."""


def load_matched_shapes(directory: Path) -> Shapes:
    records, runtime = resolve_records(directory, {}), fexframe.Runtime(1)
    plan = MatchPlan(records)
    scans = build_observations(plan, plan.run(runtime), records, Needs(shape=True), runtime).scans
    return {(r.subject, r.expression): scans[r.id].shape for r in records if r.id in scans}


def generate_synthetic_shapes() -> Shapes:
    records = fexframe.create("dataset", "people", subjects=SYNTHETIC_SUBJECT_COUNT).records()
    return {(r.subject, r.expression): r.scan.truth().vertices for r in records}


def select_vertices(head: Template) -> Array:
    """Sample the face from brows to chin by farthest-point sampling; scans often lack the rest."""
    x, y, z = head.vertices.T
    candidates = np.flatnonzero(
        get_visible_vertex_mask(head) & (abs(x) < 60) & (y > -112) & (y < 45) & (z > -20)
    )
    distances = scipy.spatial.distance.cdist(*[head.vertices[candidates]] * 2)
    selected_indices = [0]
    while len(selected_indices) < POINT_COUNT:
        selected_indices.append(int(distances[selected_indices].min(0).argmax()))
    return np.sort(candidates[selected_indices])


def fit_model(scanned_shapes: Shapes, synthetic_shapes: Shapes) -> RestModel:
    head = fexframe.load_template()
    indices = select_vertices(head)
    mirror_indices = scipy.spatial.KDTree(head.vertices).query(head.vertices * (-1, 1, 1))[1]

    def align_with_mirror_image(shape: Array) -> Array:
        """Return (2, p, 3) the sample points of `shape` and of its mirror image."""
        sides = shape[indices], shape[mirror_indices[indices]] * (-1, 1, 1)
        return np.array([fit_similarity(s, head.vertices[indices], scale=None)(s) for s in sides])

    displacements = defaultdict(list)
    for source_index, shapes in enumerate((scanned_shapes, synthetic_shapes)):
        for (subject, expression), shape in shapes.items():
            if expression != NEUTRAL:
                difference = align_with_mirror_image(shape) - align_with_mirror_image(
                    shapes[subject, NEUTRAL]
                )
                displacements[source_index, expression].extend(difference)
    neutrals = np.concatenate(
        [
            align_with_mirror_image(shape)
            for key, shape in scanned_shapes.items()
            if key[1] == NEUTRAL
        ]
    )
    mean = neutrals.mean(0)
    rows = (neutrals - mean).reshape(len(neutrals), -1) / np.sqrt(len(neutrals) - 1)
    _, deviations, components = np.linalg.svd(rows, full_matrices=False)
    is_aperture = np.isin(indices, [*head.regions["lips"], *head.regions["lids"]])
    return RestModel(
        indices,
        mean.astype(np.float32),
        np.where(is_aperture, APERTURE_NOISE_MM, SKIN_NOISE_MM),
        (deviations[:, None] * components)[:IDENTITY_COMPONENT_COUNT].astype(np.float16),
        np.array([np.mean(group, axis=0) for group in displacements.values()], np.float16),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directories", nargs="+", type=Path, metavar="MATCHED")
    parser.add_argument("-o", "--out", type=Path, default=DEFAULT_MODEL_PATH)
    arguments = parser.parse_args()
    shapes = {
        key: shape
        for directory in arguments.directories
        for key, shape in load_matched_shapes(directory).items()
    }
    REST_MODEL_FORMAT.write(
        arguments.out, attrs.asdict(fit_model(shapes, generate_synthetic_shapes()))
    )


if __name__ == "__main__":
    main()

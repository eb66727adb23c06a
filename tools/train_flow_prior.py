"""Learns the `flow` matcher's prior: blendshapes, identity modes and iBUG-68 positions.

    python tools/train_flow_prior.py SHAPES NEUTRALS

Each directory has a manifest.csv of textured scans, and a landmarks.csv with the 17 landmarks and
the iBUG-68 points. SHAPES has, for each subject, a neutral scan and one scan of each facial action
at full strength. Only the neutral scans of NEUTRALS are used. No earlier prior is read.
"""

import argparse
import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np
import scipy

from fexframe.data import NEUTRAL, Array, Face, Registered
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.deformation import get_template_areas
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import fit_similarity
from fexframe.imaging.radial_depth import AzimuthalGrid
from fexframe.io.meshes import read_mesh
from fexframe.io.templates import load_template
from fexframe_plugins.matchers.flow import schedules
from fexframe_plugins.matchers.flow.fitter import Fitter
from fexframe_plugins.matchers.flow.prior import PRIOR_PATH, Prior, transfer_prior
from fexframe_plugins.matchers.flow.registration import SolverStage
from fexframe_plugins.matchers.flow.schedules import Schedule, Step

IDENTITY_MODE_COUNT = 24
NOISE_MM = 0.1
# Jaw line, brows and outer lips; the matcher derives lids and inner lips from the template.
LANDMARK_NAMES = [f"ibug_{number}" for number in (*range(1, 28), 50, 51, 53, 54, 56, 57, 59, 60)]
# The training landmarks are exact, so their weights exceed those of detected landmarks.
IDENTITY_SCHEDULE: Schedule = [
    *2 * [Step(30, 10_000, solver=SolverStage(20, 20, 0.003))],
    *3 * [Step(15, 3000, solver=SolverStage(8, 30, 0.003))],
    *2 * [Step(8, 300, solver=SolverStage(4, 20, 0.01), contact_weight=1000)],
    *2 * [Step(3, 30, solver=SolverStage(1.5, 10), contact_weight=300)],
]
EXPRESSION_SCHEDULE: Schedule = [
    *2 * [Step(30, 3000, solver=SolverStage(12, 8))],
    *2 * [Step(15, 1000, None, SolverStage(8, 8, 0.03), "dense", 4)],
    Step(15, 300, None, SolverStage(4, 8, 0.03), "dense", 4),
    *2 * [Step(10, 300, None, SolverStage(2.5, 10, 0.03), "dense", 2)],
    *2 * [Step(4, 50, None, SolverStage(1.5, 15), "lucas_kanade", 2)],
    *3 * [Step(3, 20, None, SolverStage(1.5, 20), "lucas_kanade")],
]
HEAD = load_template()
MIRROR_INDICES = scipy.spatial.KDTree(HEAD.vertices).query(HEAD.vertices * (-1, 1, 1))[1]


def read_faces(directory: Path) -> Iterator[tuple[str, Face]]:
    """Yield each scan's expression and pose-normalised face, each subject's neutral first."""
    landmarks: dict[str, dict[str, Array]] = defaultdict(dict)
    for row in csv.DictReader((directory / "landmarks.csv").read_text().splitlines()):
        landmarks[row["id"]][row["name"]] = np.array([float(row[axis]) for axis in "xyz"])
    rows = csv.DictReader((directory / "manifest.csv").read_text().splitlines())
    for row in sorted(rows, key=lambda row: (row["subject"], row["expression"] != NEUTRAL)):
        if row["expression"] != NEUTRAL or row["id"].endswith(NEUTRAL):
            face = Face(read_mesh(directory / row["path"]), landmarks[row["id"]])
            yield row["expression"], normalise_pose(face, HEAD.face.landmarks)[0]


def match_face(source: Registered, face: Face, prior: Prior) -> Registered:
    fitter = Fitter(source, face, transfer_prior(prior, HEAD), AzimuthalGrid(768))
    if source.is_template:
        fitter.run_schedule([*schedules.TEMPLATE_COARSE, *IDENTITY_SCHEDULE])
    else:
        fitter.run_schedule(EXPRESSION_SCHEDULE, "brightness")
    return fitter.build_match()


def mirror_displacement(displacement: Array) -> Array:
    return np.asarray(displacement[MIRROR_INDICES] * (-1, 1, 1))


def learn_landmarks(faces: list[Face], prior: Prior) -> dict[str, Array]:
    """Return the median position on `HEAD` of each of `LANDMARK_NAMES`."""
    positions = []
    for face in faces:
        match = match_face(Registered.of_template(HEAD), face, prior)
        points = np.array([face.landmarks[name] for name in LANDMARK_NAMES])
        positions.append(nearest_anchors(points, match.mesh).on(HEAD.vertices))
    return dict(zip(LANDMARK_NAMES, np.median(positions, axis=0), strict=True))


def learn_identity_modes(faces: list[Face], prior: Prior) -> Array:
    """Return uncentred principal components of the displacements of `faces` from `HEAD`."""
    displacements = []
    for face in faces:
        vertices = match_face(Registered.of_template(HEAD), face, prior).vertices
        aligned_vertices = fit_similarity(
            vertices, HEAD.vertices, get_template_areas(HEAD), scale=None
        )(vertices)
        displacements += [
            aligned_vertices - HEAD.vertices,
            mirror_displacement(aligned_vertices - HEAD.vertices),
        ]
    rows = np.reshape(displacements, (len(displacements), -1))
    coefficients = np.linalg.svd(rows, full_matrices=False)[0][:, :IDENTITY_MODE_COUNT]
    return np.asarray(
        (coefficients.T @ rows / np.sqrt(len(rows))).reshape(-1, *HEAD.vertices.shape)
    )


def learn_blendshapes(directory: Path, prior: Prior) -> Array:
    """Return the median displacement of each action, over the subjects and their mirror images."""
    displacements, sides = (
        defaultdict(list),
        {"_L": "_R", "_R": "_L", "Left": "Right", "Right": "Left"},
    )
    neutral = Registered.of_template(HEAD)
    for name, face in read_faces(directory):
        if name == NEUTRAL:
            neutral = match_face(Registered.of_template(HEAD), face, prior)
            continue
        match = match_face(neutral, face, prior)
        weights = 1.0 * match.supported
        for _ in range(8):  # a robust rigid alignment, to the skin that did not move
            transform = fit_similarity(match.vertices, neutral.vertices, weights)
            displacement = transform(match.vertices) - neutral.vertices
            weights = match.supported / (0.05 + lengths(displacement) ** 2) ** 2
        mirrored_name = re.sub(f"({'|'.join(sides)})$", lambda side: sides[side[0]], name)
        displacements[name].append(displacement)
        displacements[mirrored_name].append(mirror_displacement(displacement))
    medians = np.array([np.median(displacements[name], axis=0) for name in sorted(displacements)])
    return np.asarray(medians * (lengths(medians) / NOISE_MM - 1).clip(0, 1)[..., None])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", type=Path, metavar="SHAPES")
    parser.add_argument("neutrals", type=Path, metavar="NEUTRALS")
    parser.add_argument("-o", "--output", type=Path, default=PRIOR_PATH)
    arguments = parser.parse_args()
    faces = [face for name, face in read_faces(arguments.neutrals) if name == NEUTRAL]
    no_modes = np.zeros((0, *HEAD.vertices.shape))
    prior = Prior(no_modes, no_modes, {})
    prior = attrs.evolve(prior, landmarks=learn_landmarks(faces, prior))
    prior = attrs.evolve(prior, identity_modes=learn_identity_modes(faces, prior))
    attrs.evolve(prior, blendshapes=learn_blendshapes(arguments.shapes, prior)).save(
        arguments.output
    )


if __name__ == "__main__":
    main()

"""The inputs of the checks, generated once from the synthetic dataset."""

import functools

import attrs
import numpy as np

from fexframe.components.factory import create
from fexframe.data import Array, Face, KnownTruth, Mesh, Record, Registered, Sample
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.transforms import Similarity, build_rotation_matrix, fit_similarity
from fexframe.imaging.portraits import render_portraits
from fexframe.io.templates import load_template
from fexframe.kinds import Needs

SUBJECT_COUNT = 4
EXPRESSIONS = ("surprise", "anger", "happiness")
"""Deliberately unsorted, to detect a method that orders classes by first occurrence."""

TEST_RIGID_TRANSFORM = Similarity(build_rotation_matrix(4, -3, 2), np.array([30.0, -20.0, 40.0]))
"""A rigid motion after which a face is still upright and frontal."""


@functools.cache
def get_test_scan(subject: int = 0, pose: int = 0) -> Registered:
    """Return an upright scan of `subject` in `pose` (0 is neutral), in mm, with ground truth."""
    scan, template = _create_record(subject, pose).scan, load_template()
    truth = _get_true_vertices(subject, pose)
    face = Face(scan.mesh(), transfer_landmarks(template, truth))
    face, frame = normalise_pose(face, template.face.landmarks)
    return attrs.evolve(Registered.of_template(template), face=face, vertices=frame(truth))


@functools.cache
def get_test_shapes() -> Array:
    """Return (subjects, poses, n, 3) ground-truth shapes, aligned by the cranium."""
    template, cranium_indices = load_template(), load_template().regions["cranium"]
    poses = range(1 + len(EXPRESSIONS))
    true_shapes = [
        _get_true_vertices(subject, pose) for subject in range(SUBJECT_COUNT) for pose in poses
    ]
    aligned_shapes = [
        fit_similarity(shape[cranium_indices], template.vertices[cranium_indices])(shape)
        for shape in true_shapes
    ]
    return np.reshape(aligned_shapes, (SUBJECT_COUNT, len(poses), -1, 3))


def get_test_labels() -> list[str]:
    """Return the expression of each test sample."""
    return list(EXPRESSIONS * SUBJECT_COUNT)


def build_test_samples(needs: Needs) -> list[Sample]:
    """Return one sample for each test label, with only the fields that `needs` requests."""
    template, samples = load_template(), []
    for subject, pose in np.ndindex(SUBJECT_COUNT, len(EXPRESSIONS)):
        shape = get_test_shapes()[subject, pose + 1]
        face = get_test_scan(subject, pose + 1).face if needs.pictures else None
        sample = Sample(pictures=render_portraits(face, needs.pictures) if face else {})
        if needs.shape or needs.neutral:
            sample = attrs.evolve(
                sample,
                template=template,
                shape=shape,
                neutral=get_test_shapes()[subject, 0],
                supported=np.ones(len(shape), bool),
                landmarks=transfer_landmarks(template, shape),
            )
        samples.append(sample)
    return samples


def apply_test_transform(registered: Registered) -> Registered:
    """Return `registered` moved by `TEST_RIGID_TRANSFORM`."""
    return attrs.evolve(
        registered,
        face=TEST_RIGID_TRANSFORM.transform_face(registered.face),
        vertices=TEST_RIGID_TRANSFORM(registered.vertices),
    )


def permute_mesh(mesh: Mesh) -> Mesh:
    """Return `mesh` with its vertices and triangles in random order."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(mesh.vertices))
    return attrs.evolve(
        mesh,
        vertices=mesh.vertices[order],
        triangles=np.argsort(order)[mesh.triangles],
        colours=None if mesh.colours is None else mesh.colours[order],
    ).keeping(rng.permutation(len(mesh.triangles)))


def _create_record(subject: int, pose: int) -> Record:
    dataset = create("dataset", "people", subjects=1, skip=subject, expressions=EXPRESSIONS)
    record: Record = dataset.records()[pose]
    return record


@functools.cache
def _get_true_vertices(subject: int, pose: int) -> Array:
    scan = _create_record(subject, pose).scan
    assert isinstance(scan, KnownTruth)
    return scan.truth().vertices

"""Trains the face detector by ridge regression, with one round of hard negative mining.

Each pose regressor is trained on random perturbations of its own scale, so one pass trains all.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.random import Generator

from fexframe.data import Array, Mesh, Scan, stack_landmarks
from fexframe.geometry import (
    Similarity,
    build_rotation_matrix,
    compute_vertex_areas,
    fit_similarity,
    lengths,
)
from fexframe_plugins.landmarkers.cascade.depth_image import DETECTOR_CAMERA, render_depth_image
from fexframe_plugins.landmarkers.cascade.features import compute_pose_features
from fexframe_plugins.landmarkers.cascade.image_augmentation import augment_depth
from fexframe_plugins.landmarkers.cascade.model import Model, fit_pose
from fexframe_plugins.landmarkers.cascade.nose_candidates import (
    decimate_by_clustering,
    propose_nose_poses,
)
from fexframe_plugins.landmarkers.cascade.points import mirror_points
from fexframe_plugins.landmarkers.cascade.ridge import RidgeAccumulator
from fexframe_plugins.landmarkers.cascade.search import estimate_roll, refine_pose
from fexframe_plugins.landmarkers.cascade.shape_augmentation import (
    deform_randomly,
    generate_negative_mesh,
    sample_pose_perturbation,
)

MAX_DETECTION_ERROR_MM = 12.0
"""The mean landmark error above which a detection is a false positive."""

_PERTURBATION_SIZES = (1.0, 0.5, 0.2)
_POSES_PER_VIEW = 2
_REGRESSOR_PENALTY, _CLASSIFIER_PENALTY = 0.01, 0.02

# Approximate adult positions, which only define the canonical frame.
_FRAME_LANDMARKS = {
    "right_eye_outer": (-45, 35, -38),
    "left_eye_outer": (45, 35, -38),
    "nose_tip": (0, 0, 0),
    "right_mouth_corner": (-26, -34, -27),
    "left_mouth_corner": (26, -34, -27),
}


def train_detector(scans: Sequence[Scan], view_count: int, rng: Generator) -> Model:
    """A model that holds only the detector."""
    trainer = _DetectorTrainer(_compute_mean_landmarks(scans))
    for scan in scans:
        landmarks = stack_landmarks(scan.landmarks())
        pose = fit_pose(landmarks, trainer.mean_landmarks)
        mesh = pose.transform_mesh(scan.mesh())
        for _ in range(-(-view_count // len(scans))):
            trainer.add_face(*deform_randomly(mesh, pose(landmarks), rng), rng)
    trainer.mine_hard_negatives(trainer.solve_model(), rng)
    return trainer.solve_model()


def _compute_mean_landmarks(scans: Sequence[Scan]) -> Array:
    """The symmetrised mean of the scans' 17 points, in the canonical frame."""
    frame_points = np.array(list(_FRAME_LANDMARKS.values()), float)
    shapes = []
    for scan in scans:
        landmarks = scan.landmarks()
        pose = fit_similarity(
            stack_landmarks(landmarks, _FRAME_LANDMARKS), frame_points, scale=None
        )
        shapes.append(pose(stack_landmarks(landmarks)))
    mean = np.mean(shapes, 0)
    return np.asarray((mean + mirror_points(mean)) / 2).astype(np.float16).astype(np.float64)


@attrs.define
class _DetectorTrainer:
    mean_landmarks: Array
    pose_regressors: list[RidgeAccumulator] = attrs.Factory(
        lambda: [RidgeAccumulator() for _ in _PERTURBATION_SIZES]
    )
    roll_classifier: RidgeAccumulator = attrs.Factory(RidgeAccumulator)
    face_classifier: RidgeAccumulator = attrs.Factory(RidgeAccumulator)
    mining_faces: list[tuple[Mesh, Array]] = attrs.Factory(list)

    def add_face(self, mesh: Mesh, landmarks: Array, rng: Generator) -> None:
        decimated_mesh = decimate_by_clustering(
            mesh, compute_vertex_areas(mesh.vertices, mesh.triangles), 1.0
        )
        assert decimated_mesh is not None
        if rng.random() < 0.2 or not self.mining_faces:
            self.mining_faces.append((decimated_mesh, landmarks))
        true_pose = fit_pose(landmarks, self.mean_landmarks)

        def render_example(perturbation: Similarity) -> tuple[Array, Array]:
            pose = true_pose.compose_with(perturbation)
            image = render_depth_image(decimated_mesh, pose, DETECTOR_CAMERA)
            features = compute_pose_features(augment_depth(image, pose(landmarks), rng))
            return features[None], pose(landmarks)[None] - self.mean_landmarks

        for _ in range(_POSES_PER_VIEW):
            examples = [
                render_example(sample_pose_perturbation(rng, size)) for size in _PERTURBATION_SIZES
            ]
            for regressor, example in zip(self.pose_regressors, examples, strict=True):
                regressor.add_rows(*example)
            self.roll_classifier.add_rows(examples[0][0], np.ones(1))
            self.face_classifier.add_rows(examples[-1][0], np.ones(1))
        wrong_roll = Similarity(build_rotation_matrix(roll=rng.uniform(40, 320)))
        features, _ = render_example(sample_pose_perturbation(rng, 1).compose_with(wrong_roll))
        self.roll_classifier.add_rows(features, np.zeros(1))
        self.face_classifier.add_rows(features, np.zeros(1))

    def mine_hard_negatives(self, model: Model, rng: Generator) -> None:
        """Add the false positives of `model`, on rescaled faces and on negative meshes."""
        for face_mesh, landmarks in self.mining_faces:
            rescale = Similarity(scale=float(np.exp(rng.normal(0, 0.5))))
            positive = rescale.transform_mesh(face_mesh), rescale(landmarks)
            for mesh, points in (positive, (generate_negative_mesh(rng), landmarks + 1e3)):
                for nose_pose in propose_nose_poses(mesh, 3):
                    initial_pose, _, roll_features = estimate_roll(mesh, nose_pose, model)
                    candidate, face_features = refine_pose(mesh, initial_pose, model)
                    errors = lengths(candidate.pose(points) - candidate.points)
                    if errors.mean() > MAX_DETECTION_ERROR_MM:
                        self.face_classifier.add_rows(face_features[None], np.zeros(1))
                        if lengths(nose_pose(points)).min() > 15:
                            self.roll_classifier.add_rows(roll_features[None], np.zeros(1))

    def solve_model(self) -> Model:
        return Model(
            self.mean_landmarks,
            self.roll_classifier.solve(_CLASSIFIER_PENALTY)[:, 0],
            [regressor.solve(_REGRESSOR_PENALTY) for regressor in self.pose_regressors],
            self.face_classifier.solve(_CLASSIFIER_PENALTY)[:, 0],
        )

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fexframe import Face, load_template
from fexframe.geometry.frames import normalise_face, normalise_pose
from fexframe.geometry.transforms import Similarity, fit_similarity, solve_kabsch

ROTATION = Rotation.from_rotvec([2.0, -0.7, 1.1]).as_matrix()


def test_fit_similarity_recovers_transform_and_excludes_reflection():
    source = np.random.default_rng(0).normal(size=(9, 3))
    target = Similarity(ROTATION, np.array([1.0, 2, 3]), 2.5)(source)
    np.testing.assert_allclose(
        fit_similarity(source, target, scale=None)(source), target, atol=1e-9
    )
    assert np.linalg.det(fit_similarity(source, source * (-1, 1, 1)).rotation) == pytest.approx(1)


def test_solve_kabsch_matches_scipy_for_batch():
    covariances = np.random.default_rng(0).normal(size=(8, 3, 3))
    rotations, traces = solve_kabsch(covariances)
    expected = [
        Rotation.align_vectors(matrix.T, np.eye(3))[0].as_matrix() for matrix in covariances
    ]
    np.testing.assert_allclose(rotations, expected, atol=1e-9)
    np.testing.assert_allclose(traces, (rotations * covariances).sum((1, 2)))


@pytest.mark.parametrize(
    ("scale", "unit"),
    [(1, "mm"), (0.1, "cm"), (1 / 25.4, "in"), (1e-3, "m"), (1 / 210, "unknown")],
)
def test_normalise_pose_restores_pose_unit_and_winding(scale, unit):
    expected = load_template().face
    scan = Similarity(ROTATION, np.array([5.0, -3, 90]), scale).transform_face(expected)
    actual, _ = normalise_pose(Face(scan.mesh.reversed(), scan.landmarks), expected.landmarks)
    assert normalise_face(scan, expected.landmarks).unit.name == unit
    np.testing.assert_allclose(actual.mesh.vertices, expected.mesh.vertices, atol=1e-6)
    np.testing.assert_array_equal(actual.mesh.triangles, expected.mesh.triangles)

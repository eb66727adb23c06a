import pickle

import numpy as np
import pytest
from scipy.spatial import KDTree

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, KnownTruth
from fexframe.errors import ConfigError
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.surface import area_vectors, lengths
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.templates import load_template


def create_records(**options):
    return {record.id: record for record in create("dataset", "people", **options).records()}


def align_ground_truth(record):
    template, vertices = load_template(), record.scan.truth().vertices
    cranium = template.regions["cranium"]
    return fit_similarity(vertices[cranium], template.vertices[cranium])(vertices)


def test_records_are_labelled_lazy_and_without_landmarks():
    records = create_records(subjects=2, expressions=["fear"], intensities=[2, 4]).values()
    labels = [(record.subject, record.expression, record.intensity) for record in records]
    assert labels[2:4] == [("person001", "fear", 4), ("person002", "neutral", None)]
    assert len(records) == 6
    assert len({record.scan.digest() for record in records}) == 6
    for record in records:
        assert record.tags == {"data": "synthetic"}
        assert isinstance(record.scan, KnownTruth)
        assert not record.scan.landmarks()
        assert len(pickle.dumps(record)) < 1000


def test_scan_depends_only_on_seed_and_labels():
    expected_scan = create_records(subjects=2)["person002_anger4"].scan
    expected_mesh = expected_scan.mesh()
    for record in create_records(subjects=2, seed=1, expressions=[]).values():
        assert np.abs(record.scan.truth().vertices - expected_scan.truth().vertices).mean() > 1
        assert record.scan.digest() != expected_scan.digest()
    scan = create_records(subjects=1, skip=1, expressions=["anger"])["person002_anger4"].scan
    assert scan.digest() == expected_scan.digest()
    np.testing.assert_array_equal(scan.mesh().vertices, expected_mesh.vertices)
    np.testing.assert_array_equal(scan.mesh().textures[0], expected_mesh.textures[0])


@pytest.mark.parametrize("record_id", ["person001_neutral", "person001_surprise4"])
def test_ground_truth_is_on_scan_surface_but_not_at_its_vertices(record_id):
    scan = create_records(subjects=1, landmarks=True)[record_id].scan
    mesh, truth = scan.mesh(), scan.truth()
    np.testing.assert_array_equal(truth.triangles, load_template().triangles)
    distances = lengths(nearest_anchors(truth.vertices, mesh).on(mesh.vertices) - truth.vertices)
    assert np.median(distances) < 0.1
    assert np.percentile(distances, 90) < 0.5
    assert KDTree(mesh.vertices).query(truth.vertices)[0].min() > 1e-3
    assert area_vectors(mesh.vertices, mesh.triangles)[:, 2].sum() > 0
    assert tuple(scan.landmarks()) == LANDMARKS


def test_texture_has_iris_and_lip_at_true_landmarks():
    scan = create_records(subjects=1, landmarks=True)["person001_neutral"].scan
    landmarks = scan.landmarks()
    camera = Camera.facing(landmarks, (400, 500))
    image = render_mesh(scan.mesh(), camera, oversample=1).astype(float)

    def sample_colour(point):
        column, row = np.round(camera.project(point)[:2]).astype(int)
        return image[row - 1 : row + 2, column - 1 : column + 2].mean((0, 1))

    cheek = sample_colour((landmarks["left_eye_outer"] + landmarks["left_nose_wing"]) / 2)
    iris = sample_colour((landmarks["left_eye_top"] + landmarks["left_eye_bottom"]) / 2)
    lip = sample_colour(0.75 * landmarks["lower_lip_bottom"] + 0.25 * landmarks["upper_lip_top"])
    assert iris.sum() < 0.7 * cheek.sum()
    assert lip[0] / lip[1] > 1.1 * cheek[0] / cheek[1]


def test_expression_varies_with_subject_and_intensity():
    template = load_template()
    records = create_records(subjects=2, expressions=["happiness"], intensities=[1, 4])
    displacements = []
    for subject in ("person001", "person002"):
        poses = ("neutral", "happiness1", "happiness4")
        shapes = [align_ground_truth(records[f"{subject}_{pose}"]) for pose in poses]
        heights = [transfer_landmarks(template, shape)["left_mouth_corner"][1] for shape in shapes]
        assert heights[0] < heights[1] < heights[2]
        displacements.append(shapes[2] - shapes[0])
    assert lengths(displacements[0] - displacements[1]).max() > 1


@pytest.mark.parametrize(
    "options", [{"subjects": 0}, {"expressions": ["joy"]}, {"intensities": [5]}]
)
def test_people_rejects_invalid_option(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        create_records(**options)

"""`predict` returns `neutral` if and only if a face is at rest."""

from pathlib import Path

import attrs
import numpy as np
import pytest

from fexframe import load_template
from fexframe.classification.pipeline import Pipeline
from fexframe.classification.prediction import predict
from fexframe.classification.rest.detector import RestDetector
from fexframe.components.factory import create
from fexframe.data import Basis
from fexframe.geometry.subdivision import subdivide_template
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.io.meshes import write_mesh
from fexframe.shape_models.observations import Observation

STORED_PIPELINE = Path(__file__).parents[1] / "formats/written_by/0.1.0/pipeline.npz"


def build_observation(vertices, neutral=None):
    return Observation("subject", vertices, np.ones(len(vertices), bool), neutral)


@pytest.fixture(scope="module")
def template():
    return load_template()


@pytest.fixture(scope="module")
def detector(template):
    return RestDetector.from_template(template)


@pytest.fixture
def records(write_true_matches, tmp_path):
    """Return one subject's matched scans, by expression."""
    dataset = create("dataset", "scans", path=write_true_matches(tmp_path, [7]))
    return {record.expression: record for record in dataset.records()}


@pytest.mark.parametrize("has_neutral", [False, True])
def test_predict_returns_neutral_for_neutral_scan(records, has_neutral, session_runtime):
    scans = [attrs.evolve(records[name], subject=name) for name in ("neutral", "surprise")]
    neutral = [records["neutral"]] if has_neutral else None
    predictions = predict(scans, STORED_PIPELINE, neutral=neutral, runtime=session_runtime)
    assert [prediction.expression for prediction in predictions] == ["neutral", "surprise"]
    assert {prediction.used_neutral for prediction in predictions} == {has_neutral}


def test_predict_uses_first_neutral_as_reference_for_second(
    records, true_meshes, session_runtime, tmp_path
):
    mesh = true_meshes["person007", "neutral"]
    noise = np.random.default_rng(0).normal(0, 0.25, mesh.vertices.shape)
    second_mesh = mesh.moved((mesh.vertices + noise) @ build_rotation_matrix(yaw=8).T)
    write_mesh(tmp_path / "person007_second.ply", second_mesh)
    with (tmp_path / "matches.csv").open("a") as table:
        table.write("person007_second,person007,neutral,ok,synthetic\n")
    predictions = predict(tmp_path, STORED_PIPELINE, runtime=session_runtime)
    expressions = {prediction.id: prediction.expression for prediction in predictions}
    assert expressions["person007_second"] == "neutral"
    assert expressions["person007_happiness"] == "happiness"
    assert "person007_neutral" not in expressions


@pytest.mark.parametrize("scale", [0.58, 1.0])
def test_is_at_rest_rejects_low_intensity_expressions(detector, true_meshes, scale):
    for (subject, expression), mesh in true_meshes.items():
        neutral = true_meshes[subject, "neutral"].vertices
        low_intensity_shape = neutral + 0.4 * (mesh.vertices - neutral)
        observation = build_observation(
            scale * low_intensity_shape, build_observation(scale * neutral)
        )
        assert detector.is_at_rest(observation) == (expression == "neutral"), (subject, expression)


def test_is_at_rest_without_neutral_scan(detector, true_meshes):
    for (subject, expression), mesh in true_meshes.items():
        is_at_rest = detector.is_at_rest(build_observation(mesh.vertices))
        assert is_at_rest == (expression == "neutral"), (subject, expression)


def test_is_at_rest_ignores_unsupported_vertices(detector, true_meshes, template):
    vertices = true_meshes["person007", "neutral"].vertices
    supported = template.vertices[:, 0] < 20
    corrupt_shape = np.where(supported[:, None], vertices, vertices + 30)
    assert detector.is_at_rest(Observation("subject", corrupt_shape, supported))


def test_is_at_rest_on_subdivided_template(template, true_meshes):
    detector = RestDetector.from_template(subdivide_template(template, 1))
    for expression in ("neutral", "happiness"):
        mesh = template.face.mesh.moved(true_meshes["person007", expression].vertices)
        deformed_template = attrs.evolve(template, face=attrs.evolve(template.face, mesh=mesh))
        observation = build_observation(subdivide_template(deformed_template, 1).vertices)
        assert detector.is_at_rest(observation) == (expression == "neutral")


def test_include_classes_detects_non_basic_expression(detector, template, true_meshes):
    """The added class is an outward displacement of both cheeks."""
    x, y, _ = template.vertices.T
    amplitude = 12 * np.exp(-((abs(x) - 42) ** 2 + (y + 62) ** 2) / (2 * 14**2))
    displacement = np.c_[np.sign(x) * amplitude, 0 * amplitude, amplitude].ravel()
    norm = np.linalg.norm(displacement)
    recogniser = Pipeline.load(STORED_PIPELINE).without_neutral
    basis = Basis(0 * displacement, displacement[None] / norm, np.array([norm**2]), ("",))
    recogniser.method.descriptor.expression_basis = basis
    recogniser = attrs.evolve(recogniser, features=np.array([[norm]]), labels=["puff"])
    extended_detector = detector.include_classes(recogniser)
    neutral = true_meshes["person007", "neutral"].vertices
    assert extended_detector.is_at_rest(build_observation(neutral))
    assert not extended_detector.is_at_rest(
        build_observation(neutral + displacement.reshape(-1, 3))
    )

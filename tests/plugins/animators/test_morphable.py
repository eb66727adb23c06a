import attrs
import numpy as np
import pytest

from fexframe.animation import animate_scan
from fexframe.components.factory import create
from fexframe.data import Basis, Mesh, Registered
from fexframe.data.model import MorphableModel
from fexframe.errors import ConfigError
from fexframe.geometry.surface import area_vectors, lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.io.meshes import write_mesh
from fexframe.io.models import save_model
from fexframe.io.templates import load_template, save_template
from fexframe_plugins.animators.head.assembly import build_head

SOURCE_TRANSFORM = Similarity(build_rotation_matrix(70, 20, -30), np.array([5.0, 6, 7]), 0.001)


def pose_skin(animator, neutral, expression, intensity=1):
    return animator.animate(neutral, expression, intensity).vertices[: len(neutral.vertices)]


def create_model_animator(directory, template, displacement):
    """Return an animator with one expression, "a", in the frame of `SOURCE_TRANSFORM`."""
    modes = np.empty((0, template.vertices.size))
    basis = Basis(SOURCE_TRANSFORM(template.vertices).ravel(), modes, np.empty(0), ())
    displacements = {"a": SOURCE_TRANSFORM(displacement) - SOURCE_TRANSFORM.translation}
    save_model(MorphableModel(template, basis, basis, basis, displacements), directory / "m.npz")
    return create("animator", "morphable", model=directory / "m.npz")


@pytest.fixture(scope="module")
def jaw_displacement(mpeg4, template_head):
    """Return a displacement that opens the mouth and is zero on the cranium."""
    vertices = mpeg4.pose(template_head, {"open_jaw": 300, "raise_b_midlip": -320}).vertices
    return vertices[: len(template_head.vertices)] - template_head.vertices


@pytest.fixture(scope="module")
def model_animator(tmp_path_factory, template_head, jaw_displacement):
    directory = tmp_path_factory.mktemp("model")
    return create_model_animator(directory, template_head.template, jaw_displacement)


@pytest.fixture(scope="module")
def match_directory(tmp_path_factory, template_head, jaw_displacement):
    """Return an output directory of `match`, in metres, with a different pose for each scan."""
    directory, rows = tmp_path_factory.mktemp("match"), ["id,status,subject,expression,intensity"]
    labels = [(7, "neutral", 0), (7, "surprise", 4), (7, "surprise", 2), (8, "surprise", 4)]
    for index, (subject, expression, intensity) in enumerate(labels):
        transform = SOURCE_TRANSFORM.compose_with(Similarity(build_rotation_matrix(20 * index)))
        vertices = transform(template_head.vertices + intensity / 4 * jaw_displacement)
        write_mesh(directory / f"{index}.ply", Mesh(vertices, template_head.template.triangles))
        rows.append(f"{index},ok,{subject},{expression},{intensity}")
    (directory / "matches.csv").write_text("\n".join(rows))
    save_template(template_head.template, directory / "template.npz")
    return directory


@pytest.mark.parametrize("intensity", [0, 0.5, 1])
def test_morphable_aligns_model_displacement(
    model_animator, template_head, jaw_displacement, intensity
):
    actual = pose_skin(model_animator, template_head, "a", intensity)
    expected = template_head.vertices + intensity * jaw_displacement
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_morphable_uses_highest_measured_intensity(
    match_directory, template_head, jaw_displacement
):
    animator = create("animator", "morphable", measured=match_directory, subject=7)
    assert animator.expressions() == ["surprise"]
    expected = template_head.vertices + jaw_displacement
    np.testing.assert_allclose(pose_skin(animator, template_head, "surprise"), expected, atol=0.2)


def test_morphable_moves_only_lower_teeth_with_chin(model_animator, enrolled_subject):
    head = build_head(enrolled_subject)
    rest_vertices = model_animator.animate(enrolled_subject, "a", 0).vertices
    dy = (model_animator.animate(enrolled_subject, "a", 1).vertices - rest_vertices)[:, 1]
    upper_index, lower_index = (
        lengths(head.transform(rest_vertices) - teeth[10]).argmin()
        for teeth in (head.mouth.upper_teeth, head.mouth.lower_teeth)
    )
    chin_index = enrolled_subject.template.feature_points["2.1"]
    assert dy[upper_index] == pytest.approx(0)
    assert dy[lower_index] == pytest.approx(dy[chin_index], rel=0.2)
    assert dy[lower_index] < -4


def test_morphable_resamples_between_subdivision_levels(
    tmp_path, model_animator, template_head, jaw_displacement
):
    fine_head = Registered.of_template(load_template(None, 1))
    fine_displacement = pose_skin(model_animator, fine_head, "a") - fine_head.vertices
    vertex_count = len(jaw_displacement)
    np.testing.assert_allclose(fine_displacement[:vertex_count], jaw_displacement, atol=0.3)
    fine_animator = create_model_animator(tmp_path, fine_head.template, fine_displacement)
    expected = template_head.vertices + jaw_displacement
    np.testing.assert_allclose(pose_skin(fine_animator, template_head, "a"), expected, atol=0.3)


def test_morphable_repairs_flipped_triangles(tmp_path, template_head, jaw_displacement):
    rest_vertices, triangles = template_head.vertices, template_head.template.triangles
    displacement = jaw_displacement + np.random.default_rng(0).normal(0, 0.7, rest_vertices.shape)
    animator = create_model_animator(tmp_path, template_head.template, displacement)
    posed_vertices = pose_skin(animator, template_head, "a")
    rest_normals = area_vectors(rest_vertices, triangles)

    def count_flipped_triangles(vertices):
        return ((area_vectors(vertices, triangles) * rest_normals).sum(1) <= 0).sum()

    assert count_flipped_triangles(rest_vertices + displacement) > 10
    assert count_flipped_triangles(posed_vertices) == 0
    assert np.median(lengths(posed_vertices - rest_vertices - displacement)) < 0.01


def test_morphable_rejects_invalid_options(tmp_path, model_animator, match_directory):
    for options, message in [
        ({}, "either 'model'"),
        ({"model": model_animator.model, "measured": match_directory}, "either 'model'"),
        ({"measured": tmp_path}, "must be an output directory of `fexframe match`"),
        ({"measured": match_directory}, "choose from: 7, 8"),
        ({"measured": match_directory, "subject": "8"}, "no neutral scan of '8'"),
    ]:
        with pytest.raises(ConfigError, match=message):
            create("animator", "morphable", **options)


def test_morphable_rejects_unknown_expression(model_animator, template_head):
    with pytest.raises(ConfigError, match="unknown expression 'b'"):
        model_animator.animate(template_head, "b", 1)


def test_morphable_rejects_different_topology(tmp_path, template_head):
    face = template_head.template.face
    reversed_face = attrs.evolve(face, mesh=face.mesh.reversed())
    template = attrs.evolve(template_head.template, face=reversed_face)
    animator = create_model_animator(tmp_path, template, face.mesh.vertices)
    with pytest.raises(ConfigError, match="another template"):
        animator.animate(template_head, "a", 1)


def test_morphable_rejects_fap_file(tmp_path, model_animator, match_directory):
    (path := tmp_path / "zero.fap").write_text("2.1 zero 25 1\n" + 68 * "0 " + "\n0")
    with pytest.raises(ConfigError, match=r"cannot play \.fap"):
        animate_scan(
            match_directory / "0.ply", tmp_path / "a.glb", fap=path, animator=model_animator
        )

import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Mesh, Registered
from fexframe.errors import ConfigError, PluginError, ScanError
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.surface import area_vectors, find_edges, lengths
from fexframe.io.templates import load_template
from fexframe_plugins.matchers.elastix.conformal_map import compute_conformal_map
from fexframe_plugins.matchers.elastix.uv_layout import UvLayout


def create_matcher(**options):
    defaults = {"size": 512, "schedule": {"shrink": 1}, "gradient": {"blur": 1.0}}
    return create("matcher", "elastix", **defaults | options)


@attrs.frozen
class RaisingRenderer:
    def render(self, mesh, view):
        raise AssertionError("this feature must not be used")


@attrs.frozen
class NanRenderer:
    def render(self, mesh, view):
        return np.full((*view.mask.shape, 1), np.nan, np.float32)


@pytest.fixture(scope="module")
def expression_match(scans):
    return create_matcher().match(scans[0].get_true_match(), scans[1].face)


def test_conformal_map_of_half_cylinder_has_low_distortion():
    angle, height = np.meshgrid(np.linspace(-1.4, 1.4, 30), np.linspace(0, 50, 20))
    points = np.stack([20 * np.sin(angle), height, 20 * np.cos(angle)], -1).reshape(-1, 3)
    first = np.arange(600).reshape(20, 30)[:-1, :-1].reshape(-1, 1)
    triangles = (first + np.array([0, 1, 31, 0, 31, 30])).reshape(-1, 3)
    uv = compute_conformal_map(Mesh(points, triangles), points[:, :2], guide_length=1000)
    a, b = find_edges(triangles)[0].T
    edge_length_ratios = lengths(uv[a] - uv[b]) / lengths(points[a] - points[b])
    assert (
        edge_length_ratios.min() > 0.5 and edge_length_ratios.max() / edge_length_ratios.min() < 1.5
    )


def test_parameterise_face_aligns_landmarks_with_few_flips(scans):
    neutral, expression_scan = scans
    layout, source_uv = UvLayout.from_source(neutral.face, neutral.truth, 256)
    target_uv = layout.parameterise_face(expression_scan.face)
    for name in ("nose_tip", "left_eye_outer", "lower_lip_bottom"):
        source_point, target_point = (
            nearest_anchors(scan.face.landmarks[name][None], parameterisation.mesh).on(
                parameterisation.uv
            )
            for scan, parameterisation in ((neutral, source_uv), (expression_scan, target_uv))
        )
        assert (
            0 < source_point.min() < source_point.max() < 1
            and lengths(source_point - target_point) < 0.01
        )
    areas = area_vectors(
        np.c_[target_uv.uv, np.zeros(len(target_uv.uv))], target_uv.mesh.triangles
    )[:, 2]
    assert -areas[areas < 0].sum() < 0.01 * areas.sum()


def test_optimisation_reduces_error_of_landmark_fit(scans, expression_match):
    neutral, expression_scan = scans
    unoptimised_match = create_matcher(schedule={"levels": 1, "iterations": 1}).match(
        neutral.get_true_match(), expression_scan.face
    )
    assert (
        expression_scan.compute_error(expression_match.vertices)
        < 0.8
        < expression_scan.compute_error(unoptimised_match.vertices)
    )


def test_match_interpolates_parted_lips(scans, expression_match):
    lip_mask = np.isin(np.arange(len(expression_match.vertices)), load_template().regions["lips"])
    assert (
        not expression_match.supported[lip_mask].any()
        and expression_match.supported[~lip_mask].mean() > 0.7
    )
    assert scans[1].compute_error(expression_match.vertices, lip_mask) < 2.5


def test_match_is_deterministic_and_writes_no_files(scans, expression_match, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repeated_match = create_matcher().match(scans[0].get_true_match(), scans[1].face)
    assert np.array_equal(repeated_match.vertices, expression_match.vertices) and not list(
        tmp_path.iterdir()
    )


def test_template_match_interpolates_hole_without_gradient_feature(scans):
    scan_with_hole, hole_mask = scans[0].cut_hole()
    source = Registered.of_template(load_template())
    result = create_matcher(gradient=RaisingRenderer()).match(source, scan_with_hole.face)
    assert (
        scan_with_hole.compute_error(result.vertices) < 3.5
        and scan_with_hole.compute_error(result.vertices, hole_mask) < 3.5
    )
    assert not result.supported[hole_mask].any()
    assert not result.supported[source.template.regions["inner_lips"]].any()


@pytest.mark.parametrize("untextured", ["remove_colour", "set_uniform_colour"])
def test_match_uses_only_geometry_without_colour(scans, untextured):
    matcher = create_matcher(photometry=RaisingRenderer(), gradient=RaisingRenderer())
    result = matcher.match(scans[0].get_true_match(), getattr(scans[1], untextured)().face)
    assert scans[1].compute_error(result.vertices) < 2.5


def test_match_is_invariant_to_unwelded_triangles(scans, expression_match):
    result = create_matcher().match(scans[0].get_true_match(), scans[1].unweld_triangles().face)
    assert np.median(lengths(result.vertices - expression_match.vertices)) < 0.1
    assert np.mean(result.supported == expression_match.supported) > 0.97


def test_mouthless_template_ignores_mouth_landmarks(scans, upper_face):
    result = create_matcher().match(Registered.of_template(upper_face), scans[1].face)
    assert result.vertices[:, 1].min() > scans[1].face.landmarks["upper_lip_top"][1]


def test_match_ignores_foreground_occluder(scans):
    neutral, expression_scan = scans
    mesh, vertex_count = expression_scan.face.mesh, len(expression_scan.face.mesh.vertices)
    occluded_mesh = attrs.evolve(
        mesh,
        vertices=np.vstack([mesh.vertices, [[-90, -90, 120], [90, -90, 120], [0, 90, 120]]]),
        triangles=np.vstack([mesh.triangles, vertex_count + np.arange(3)]),
        uv=np.vstack([mesh.uv, np.zeros((1, 3, 2))]),
    )
    result = create_matcher().match(
        neutral.get_true_match(), expression_scan.replace_mesh(occluded_mesh).face
    )
    assert expression_scan.compute_error(result.vertices) < 0.8


def test_match_rejects_surface_far_from_landmarks(scans):
    face = scans[0].face
    displaced_face = Face(face.mesh.moved(face.mesh.vertices + 500), face.landmarks)
    with pytest.raises(ScanError, match="not where its landmarks"):
        create_matcher().match(Registered.of_template(load_template()), displaced_face)


@pytest.mark.parametrize("feature", ["geometry", "photometry", "gradient"])
def test_match_names_renderer_of_non_finite_image(scans, feature):
    with pytest.raises(PluginError, match=r"NanRenderer.*finite"):
        create_matcher(**{feature: NanRenderer()}).match(scans[0].get_true_match(), scans[1].face)


def test_create_merges_and_validates_weights():
    weights = create_matcher(expression={"bending": 2.0}).expression
    assert weights == attrs.evolve(create_matcher().expression, bending=2.0)
    with pytest.raises(ConfigError, match="bending"):
        create_matcher(expression={"bending": -1.0})

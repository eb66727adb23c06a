import attrs
import cv2
import numpy as np
import pytest

from fexframe import Face, Mesh, Registered, ScanError, create, load_template
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.surface import lengths
from fexframe.matching.quality import measure_match_quality
from fexframe.matching.thresholds import format_quality_warning
from fexframe.matching.thumbnail import render_thumbnail

FLOW = create("matcher", "flow")


def match_template(face):
    return FLOW.match(Registered.of_template(load_template()), face)


def get_region_mask(name):
    return np.isin(np.arange(len(load_template().vertices)), load_template().regions[name])


def test_template_match_has_low_surface_and_vertex_error(scans):
    neutral = scans[0]
    result = match_template(neutral.face)
    closest_points = nearest_anchors(result.vertices, neutral.face.mesh).on(
        neutral.face.mesh.vertices
    )
    assert np.median(lengths(closest_points - result.vertices)) < 0.1
    assert neutral.compute_error(result.vertices) < 2.5
    assert not result.supported[get_region_mask("inner_lips")].any()


def test_match_tracks_opening_mouth(scans):
    neutral, surprise = scans
    result = FLOW.match(neutral.get_true_match(), surprise.face)
    lip_mask = get_region_mask("lips") & ~get_region_mask("inner_lips")
    assert surprise.compute_error(neutral.truth, lip_mask) > 3
    assert surprise.compute_error(result.vertices, result.supported) < 0.25
    assert surprise.compute_error(result.vertices, lip_mask) < 0.75


def test_colour_match_has_lower_error_than_shape_match(scans):
    neutral, surprise = scans
    colour_match = FLOW.match(neutral.get_true_match(), surprise.face)
    shape_match = FLOW.match(neutral.get_true_match(), surprise.remove_colour().face)
    errors = [
        surprise.compute_error(vertices)
        for vertices in (colour_match.vertices, shape_match.vertices, neutral.truth)
    ]
    assert errors[0] < errors[1] < 0.6 * errors[2]


def test_match_ignores_uniform_colour(scans):
    neutral, surprise = scans
    untextured_match, uniform_match = (
        FLOW.match(neutral.get_true_match(), scan.face)
        for scan in (surprise.remove_colour(), surprise.set_uniform_colour())
    )
    np.testing.assert_array_equal(uniform_match.vertices, untextured_match.vertices)
    assert (
        format_quality_warning(measure_match_quality(neutral.get_true_match(), uniform_match)) == ""
    )
    image = cv2.imdecode(
        np.frombuffer(render_thumbnail(uniform_match), np.uint8), cv2.IMREAD_GRAYSCALE
    )
    assert np.median(np.abs(np.diff(image[60:140:4, 50:110:4].astype(int)))) > 2  # has shading


def test_mouthless_template_ignores_mouth_landmarks(scans, upper_face):
    neutral = FLOW.match(Registered.of_template(upper_face), scans[0].face)
    surprise = FLOW.match(neutral, scans[1].face)
    assert surprise.vertices[:, 1].min() > scans[1].face.landmarks["upper_lip_top"][1]
    assert format_quality_warning(measure_match_quality(neutral, surprise)) == ""


def test_match_interpolates_hole_as_unsupported(scans):
    scan_with_hole, hole_mask = scans[1].cut_hole()
    result = FLOW.match(scans[0].get_true_match(), scan_with_hole.face)
    assert not result.supported[hole_mask].any()
    assert scan_with_hole.compute_error(result.vertices, hole_mask) < 1


def test_match_corrects_texture_offset(scans):
    neutral, surprise = scans
    mesh = surprise.face.mesh
    texture_v, heights = mesh.uv[..., 1].ravel(), mesh.vertices[mesh.triangles][..., 1].ravel()
    midline_mask = np.abs(mesh.vertices[mesh.triangles][..., 0].ravel()) < 15
    v_per_mm = np.polyfit(heights[midline_mask], texture_v[midline_mask], 1)[0]
    shifted = surprise.replace_mesh(attrs.evolve(mesh, uv=mesh.uv + np.array([0, 2 * v_per_mm])))
    result = FLOW.match(neutral.get_true_match(), shifted.face)
    assert shifted.compute_error(result.vertices, result.supported) < 1.1
    assert format_quality_warning(measure_match_quality(neutral.get_true_match(), result)) == ""


def test_match_rejects_surface_far_from_landmarks(scans):
    distant_mesh = Mesh([[300, 0, 0], [301, 0, 0], [300, 1, 0]], [[0, 1, 2]])
    with pytest.raises(ScanError, match="not where its landmarks"):
        match_template(Face(distant_mesh, scans[0].face.landmarks))


def test_quality_accepts_accurate_match(scans):
    neutral = match_template(scans[0].face)
    metrics = measure_match_quality(neutral, FLOW.match(neutral, scans[1].face))
    assert format_quality_warning(metrics) == ""
    assert metrics["skin"] > 0.8


def test_quality_flags_half_face(scans):
    mesh = scans[0].face.mesh
    cropped_scan = scans[0].replace_mesh(
        mesh.keeping((mesh.vertices[:, 0] < 5)[mesh.triangles].all(1))
    )
    metrics = measure_match_quality(
        Registered.of_template(load_template()), match_template(cropped_scan.face)
    )
    assert "part is missing" in format_quality_warning(metrics)


def test_quality_flags_displaced_mouth(scans):
    neutral, surprise = scans
    accurate_match = FLOW.match(neutral.get_true_match(), surprise.face)
    lip_distances = lengths(accurate_match.vertices - surprise.face.landmarks["lower_lip_bottom"])
    displaced_vertices = accurate_match.vertices + np.outer(
        5 * np.exp(-((lip_distances / 45) ** 4)), [1, 0, 0]
    )
    displaced_vertices = nearest_anchors(displaced_vertices, surprise.face.mesh).on(
        surprise.face.mesh.vertices
    )
    assert "mouth" in format_quality_warning(
        measure_match_quality(
            neutral.get_true_match(), attrs.evolve(accurate_match, vertices=displaced_vertices)
        )
    )


def test_quality_measures_tangential_shift(scans):
    neutral = scans[0]
    scan = neutral.face.mesh
    shifted = nearest_anchors(neutral.truth + np.array([0, 5, 0]), scan).on(scan.vertices)
    metrics = measure_match_quality(
        neutral.get_true_match(), attrs.evolve(neutral.get_true_match(), vertices=shifted)
    )
    assert metrics["slide_mm"] > 2
    assert measure_match_quality(neutral.get_true_match(), neutral.get_true_match())["slide_mm"] < 1

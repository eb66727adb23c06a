import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Registered
from fexframe.errors import ConfigError, PluginError, ScanError
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.open3d import import_open3d
from fexframe.geometry.surface import lengths
from fexframe.io.templates import load_template


@pytest.fixture(scope="module")
def icp():
    try:
        import_open3d()
    except PluginError as exception:
        pytest.skip(str(exception))
    return lambda source, face, **options: create("matcher", "icp", **options).match(source, face)


def test_template_match_fits_surface_and_interpolates_hole(icp, scans):
    scan_with_hole, hole_mask = scans[0].cut_hole()
    result = icp(Registered.of_template(load_template()), scan_with_hole.face)
    supported_points, mesh = result.vertices[result.supported], scan_with_hole.face.mesh
    assert (
        lengths(nearest_anchors(supported_points, mesh).on(mesh.vertices) - supported_points).mean()
        < 0.2
    )
    assert result.supported.mean() > 0.75 and not result.supported[hole_mask].any()
    assert not result.supported[load_template().regions["inner_lips"]].any()
    assert (
        scan_with_hole.compute_error(result.vertices) < 3
        and scan_with_hole.compute_error(result.vertices, hole_mask) < 3
    )


def test_match_tracks_expression_and_ignores_colour(icp, scans):
    neutral, expression_scan = scans
    result = icp(neutral.get_true_match(), expression_scan.face)
    assert expression_scan.compute_error(result.vertices) < 0.5 * expression_scan.compute_error(
        neutral.truth
    )
    untextured_match = icp(
        neutral.remove_colour().get_true_match(), expression_scan.remove_colour().face
    )
    assert np.allclose(untextured_match.vertices, result.vertices, atol=1e-4)


def test_match_is_invariant_to_unwelded_triangles(icp, scans):
    neutral, expression_scan = scans
    welded_match, unwelded_match = (
        icp(neutral.get_true_match(), scan.face)
        for scan in (expression_scan, expression_scan.unweld_triangles())
    )
    assert lengths(welded_match.vertices - unwelded_match.vertices).mean() < 0.1
    assert np.mean(welded_match.supported == unwelded_match.supported) > 0.98


def test_mouthless_template_ignores_mouth_landmarks(icp, scans, upper_face):
    result = icp(Registered.of_template(upper_face), scans[1].face)
    assert result.vertices[:, 1].min() > scans[1].face.landmarks["upper_lip_top"][1]


def test_rigid_stage_corrects_displaced_landmarks(icp, scans):
    neutral = scans[0]
    shifted_landmarks = {
        name: point + np.array([3, 2, 0]) for name, point in neutral.face.landmarks.items()
    }
    # With these options, only the rigid stage can remove the offset.
    options = {"stiffness": [500.0], "iterations": 1, "landmark_weight": 0.0}
    result = icp(neutral.get_true_match(), Face(neutral.face.mesh, shifted_landmarks), **options)
    assert neutral.compute_error(result.vertices) < 0.3


def test_match_rejects_surface_far_from_landmarks(icp, scans):
    face = scans[0].face
    displaced_face = Face(face.mesh.moved(face.mesh.vertices + 500), face.landmarks)
    with pytest.raises(ScanError, match="not where its landmarks"):
        icp(Registered.of_template(load_template()), displaced_face)


def test_create_rejects_empty_stiffness():
    with pytest.raises(ConfigError, match="stiffness"):
        create("matcher", "icp", stiffness=[])

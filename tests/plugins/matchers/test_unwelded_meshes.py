import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Registered
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.io.templates import load_template
from fexframe.studies.head_quality import head_quality


@pytest.mark.parametrize("name", ["normals", "curvature", "shape-index", "albedo"])
def test_renderer_is_invariant_to_unwelded_triangles(scans, name):
    welded_face, unwelded_face = scans[0].face, scans[0].unweld_triangles().face
    camera, renderer = Camera.facing(welded_face.landmarks, (64, 80)), create("renderer", name)
    expected, actual = (
        renderer.render(face.mesh, camera.view(face.mesh)) for face in (welded_face, unwelded_face)
    )
    assert np.abs(actual - expected).mean() < 0.02 * expected.std()


@pytest.fixture
def scan_pair(scans):
    return scans[0], scans[0].unweld_triangles()


@pytest.mark.parametrize("name", ["tps", "icp"])
def test_closest_point_matcher_is_invariant_to_unwelded_triangles(scan_pair, name):
    source = Registered.of_template(load_template())
    expected, actual = (create("matcher", name).match(source, scan.face) for scan in scan_pair)
    np.testing.assert_allclose(actual.vertices, expected.vertices, atol=0.01)
    np.testing.assert_array_equal(actual.supported, expected.supported)


def test_render_mesh_is_invariant_to_unwelded_triangles(scan_pair):
    camera = Camera.facing(scan_pair[0].face.landmarks, (64, 80))
    expected, actual = (render_mesh(scan.remove_colour().face.mesh, camera) for scan in scan_pair)
    np.testing.assert_allclose(actual.astype(int), expected, atol=1)


def test_head_is_invariant_to_unwelded_triangles(scan_pair):
    heads, icp_errors_mm = [], []
    for scan in scan_pair:
        neutral = scan.remove_colour().get_true_match()
        # The template's boundary is unsupported and off the scan, so that it is shrink-wrapped.
        boundary_mask = np.abs(neutral.vertices[:, 0]) > 60
        offset_vertices = neutral.vertices * np.where(boundary_mask[:, None], (1.05, 1, 1), 1)
        neutral = attrs.evolve(neutral, vertices=offset_vertices, supported=~boundary_mask)
        heads.append(create("animator", "mpeg4").pose(neutral, {}))
        icp_errors_mm.append(head_quality(neutral, heads[-1]).icp_mm)
    np.testing.assert_allclose(heads[1].vertices, heads[0].vertices, atol=0.01)
    assert np.abs(heads[1].textures[0].astype(int) - heads[0].textures[0]).mean() < 0.1
    assert icp_errors_mm[1] == pytest.approx(icp_errors_mm[0], abs=0.001)

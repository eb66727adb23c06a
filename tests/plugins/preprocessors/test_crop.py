import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.errors import ScanError
from fexframe.geometry.surface import lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix


@pytest.fixture(scope="module")
def mesh_and_nose_tip():
    scan = create("dataset", "people", subjects=1, landmarks=True).records()[0].scan
    return scan.mesh(), scan.landmarks()["nose_tip"]


@pytest.mark.parametrize("scale", [1, 0.1, 0.001])
def test_crop_selects_sphere_behind_nose_tip_in_any_unit(mesh_and_nose_tip, scale):
    mesh, nose_tip = mesh_and_nose_tip
    vertices = mesh.vertices.copy()
    vertices[::997, 2] += 150  # spikes with a larger z than the nose tip
    cropped_mesh = create("preprocessor", "crop").clean(mesh.moved(vertices * scale))
    centre = nose_tip - (0, 0, 10)
    assert lengths(cropped_mesh.vertices / scale - centre).max() == pytest.approx(80, abs=4)
    assert len(cropped_mesh.vertices) == pytest.approx(
        (lengths(vertices - centre) < 80).sum(), rel=0.05
    )


def test_crop_preserves_texture_coordinates(mesh_and_nose_tip):
    mesh, _ = mesh_and_nose_tip
    cropped_mesh = create("preprocessor", "crop", radius=50).clean(mesh)
    corners = mesh.vertices[mesh.triangles]
    uv_by_triangle = {points.tobytes(): uv for points, uv in zip(corners, mesh.uv, strict=True)}
    expected_uv = [
        uv_by_triangle[points.tobytes()] for points in cropped_mesh.vertices[cropped_mesh.triangles]
    ]
    assert np.array_equal(expected_uv, cropped_mesh.uv)


@pytest.mark.parametrize("angles", [(90, 0, 0), (180, 0, 0), (0, 90, 0)])
def test_crop_rejects_non_frontal_scan(mesh_and_nose_tip, angles):
    with pytest.raises(ScanError, match="frontal"):
        create("preprocessor", "crop").clean(
            Similarity(build_rotation_matrix(*angles)).transform_mesh(mesh_and_nose_tip[0])
        )


def test_crop_rejects_scan_of_unknown_unit(mesh_and_nose_tip):
    with pytest.raises(ScanError, match="cannot infer the unit"):
        create("preprocessor", "crop").clean(
            Similarity(scale=100).transform_mesh(mesh_and_nose_tip[0])
        )

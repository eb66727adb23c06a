import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Registered, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.anchors import nearest_anchors, transfer_landmarks
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.surface import lengths
from fexframe.io.templates import load_template


@pytest.fixture(scope="module")
def face():
    scan = create("dataset", "people", subjects=1, landmarks=True).records()[0].scan
    return normalise_pose(Face(scan.mesh(), scan.landmarks()), load_template().face.landmarks)[0]


def match_template(face, subdivisions=0, **options):
    source = Registered.of_template(load_template(subdivisions=subdivisions))
    return create("matcher", "tps", **options).match(source, face)


def compute_distances(points, mesh):
    return lengths(nearest_anchors(points, mesh).on(mesh.vertices) - points)


def get_visible_vertices(result):
    return np.delete(result.vertices, result.template.regions["inner_lips"], axis=0)


def test_coarse_pass_fits_landmarks_and_fine_passes_fit_surface(face):
    coarse_match, fine_match = match_template(face, passes=0), match_template(face)
    transferred_points = stack_landmarks(
        transfer_landmarks(coarse_match.template, coarse_match.vertices)
    )
    assert lengths(transferred_points - stack_landmarks(face.landmarks)).max() < 0.5
    assert (
        compute_distances(get_visible_vertices(fine_match), face.mesh).mean()
        < 0.3
        < compute_distances(get_visible_vertices(coarse_match), face.mesh).mean()
    )


def test_match_leaves_inner_lips_unsupported(face):
    result = match_template(face)
    inner_lip_indices = result.template.regions["inner_lips"]
    assert not result.supported[inner_lip_indices].any()
    assert np.median(compute_distances(result.vertices[inner_lip_indices], face.mesh)) > 1


def test_match_rejects_boundary_correspondences(face):
    full_match, mesh = match_template(face), face.mesh
    cheek = full_match.vertices[lengths(full_match.vertices - (42, -40, 5)).argmin()]
    removed_mask = (lengths(mesh.vertices - cheek) < 14) | (mesh.vertices[:, 1] > 35)
    cropped_match = match_template(
        Face(mesh.keeping(~removed_mask[mesh.triangles].any(1)), face.landmarks)
    )
    hole_mask, cropped_mask = (
        lengths(full_match.vertices - cheek) < 10,
        full_match.vertices[:, 1] > 48,
    )
    assert hole_mask.any() and cropped_mask.any()
    assert not cropped_match.supported[hole_mask | cropped_mask].any()
    assert lengths(cropped_match.vertices - full_match.vertices)[hole_mask].max() < 2
    assert cropped_match.vertices[cropped_mask, 1].min() > 43


def test_match_fits_subdivided_template_with_limited_controls(face):
    result = match_template(face, subdivisions=1, max_controls=600)
    assert compute_distances(get_visible_vertices(result), face.mesh).mean() < 0.3


def test_match_rejects_surface_far_from_landmarks(face):
    with pytest.raises(ScanError, match="not where its landmarks"):
        match_template(Face(face.mesh.moved(face.mesh.vertices + 500), face.landmarks))


def test_match_rejects_mouthless_template(scans, upper_face):
    with pytest.raises(ScanError, match="covers eyes, nose and mouth"):
        create("matcher", "tps").match(Registered.of_template(upper_face), scans[0].face)

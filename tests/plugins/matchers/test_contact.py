"""Lips and lids must not cross, whichever matcher is used."""

import attrs
import numpy as np
import pytest

from fexframe import Face, Registered, create, load_template
from fexframe.errors import PluginError
from fexframe.geometry.open3d import import_open3d
from fexframe.geometry.surface import lengths
from fexframe.imaging.contacts import get_apertures, resolve_contacts

ROLL_MM = 4


@pytest.fixture(params=["flow", "elastix", "icp", "tps"])
def matcher(request):
    if request.param == "icp":
        try:
            import_open3d()
        except PluginError as error:
            pytest.skip(str(error))
    return create("matcher", request.param, **{"size": 512} if request.param == "elastix" else {})


def sample_edges(vertices, name="mouth"):
    return get_apertures(load_template())[name].sample_edges(vertices)[:, 4:-4]


def compute_aperture_heights(vertices, name="mouth"):
    upper, lower = sample_edges(vertices, name)
    return upper[:, 1] - lower[:, 1]


def press_lips(scan):
    """Return the face of `scan`, with `ROLL_MM` of each lip compressed onto the lip line."""
    line = sample_edges(scan.truth).mean(0)

    def deform_points(points):
        x, y, _ = points.T
        heights = y - np.interp(x, *line.T[:2])
        rolls = ROLL_MM * (1 - (x / 28) ** 4).clip(0) * np.exp(-((heights / 30) ** 2))
        shifts = 0.95 * heights.clip(-rolls, rolls)
        return points - np.outer(shifts, (0, 1, 0))

    mesh = scan.face.mesh
    landmarks = {name: deform_points(point[None])[0] for name, point in scan.face.landmarks.items()}
    return Face(mesh.moved(deform_points(mesh.vertices)), landmarks)


def move_upper_lids(face, gap_mm):
    landmarks = dict(face.landmarks)
    for side in ("left", "right"):
        landmarks[f"{side}_eye_top"] = landmarks[f"{side}_eye_bottom"] + (0, gap_mm, 0)
    return Face(face.mesh, landmarks)


@pytest.mark.parametrize("has_colour", [True, False])
def test_match_joins_pressed_lips_at_lip_line(scans, matcher, has_colour):
    neutral = scans[0] if has_colour else scans[0].remove_colour()
    result = matcher.match(neutral.get_true_match(), press_lips(neutral))
    assert compute_aperture_heights(result.vertices).min() > -0.3
    line, expected_line = (sample_edges(v).mean(0) for v in (result.vertices, neutral.truth))
    assert np.abs(line[:, 1] - np.interp(line[:, 0], *expected_line.T[:2])).mean() < 1


def test_match_prevents_lid_crossing_with_crossed_landmarks(scans, matcher):
    result = matcher.match(scans[0].get_true_match(), move_upper_lids(scans[0].face, -4))
    for name in ("left_eye", "right_eye"):
        assert compute_aperture_heights(result.vertices, name).min() > -0.3


def test_flow_closes_lids_without_neutral(scans):
    face = move_upper_lids(scans[0].remove_colour().face, 2)
    result = create("matcher", "flow").match(Registered.of_template(load_template()), face)
    for name in ("left_eye", "right_eye"):
        assert np.abs(compute_aperture_heights(result.vertices, name)).max() < 1


def test_resolve_contacts_retracts_penetrating_lip(scans):
    match, template = scans[0].get_true_match(), load_template()
    edge_index, vertices = template.feature_points["2.2"], match.vertices.copy()
    vertices[template.regions["upper_lip"], 1] -= ROLL_MM
    result = resolve_contacts(attrs.evolve(match, vertices=vertices))
    _, dy, dz = result.vertices[edge_index] - match.vertices[edge_index]
    assert abs(dy) < 1 and dz < 1 - ROLL_MM
    assert not result.supported[edge_index]
    assert result.supported[template.feature_points["8.2"]]


def test_resolve_contacts_preserves_open_apertures(scans):
    match = scans[1].get_true_match()
    result = resolve_contacts(match)
    assert lengths(result.vertices - match.vertices).max() < 0.1
    assert result.supported.all()

"""Inputs and machines on which other registration tools are known to fail."""

import socket

import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Mesh, Registered
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.grids import triangulate_grid
from fexframe.geometry.surface import lengths
from fexframe.io.templates import load_template
from fexframe.matching.settings import MatchSettings


def test_defaults_require_no_display_or_network(scans, monkeypatch):
    def fail_test(*_):
        pytest.fail("the network was used")

    monkeypatch.setattr(socket.socket, "connect", fail_test)
    monkeypatch.setattr(socket, "getaddrinfo", fail_test)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    defaults, mesh = MatchSettings(), scans[0].face.mesh
    face = Face(mesh, defaults.landmarker.locate(mesh))
    result = defaults.matcher.match(Registered.of_template(load_template()), face)
    assert scans[0].compute_error(result.vertices) < 4
    assert render_mesh(mesh, Camera.facing(face.landmarks, (80, 100))).std() > 10


@pytest.mark.parametrize("name", ["flow", "tps"])
def test_match_accepts_coincident_landmarks(scans, name):
    def close_left_eye(face):
        return Face(
            face.mesh, {**face.landmarks, "left_eye_top": face.landmarks["left_eye_bottom"]}
        )

    source = Registered.of_template(load_template())
    source = attrs.evolve(source, face=close_left_eye(source.face))
    result = create("matcher", name).match(source, close_left_eye(scans[0].face))
    assert scans[0].compute_error(result.vertices) < 4


@pytest.mark.parametrize("name", ["flow", "elastix"])
def test_match_accepts_template_with_mostly_occluded_vertices(scans, name):
    head = load_template()
    x, y = np.meshgrid(*2 * [np.linspace(-60, 60, 140)])
    scalp = np.column_stack([x.ravel(), y.ravel(), -170 + (x**2 + y**2).ravel() / 200])
    triangles = len(head.vertices) + triangulate_grid(np.arange(x.size).reshape(x.shape))
    full_head = Mesh(np.vstack([head.vertices, scalp]), np.vstack([head.triangles, triangles]))
    source = Registered.of_template(attrs.evolve(head, face=Face(full_head, head.face.landmarks)))
    result = create("matcher", name).match(source, scans[0].face)
    assert result.supported.mean() < 0.1
    assert scans[0].compute_error(result.vertices[: len(head.vertices)]) < 4


def test_anchors_round_trip_between_template_and_scan(scans):
    template, matched_vertices = load_template(), scans[1].get_true_match().vertices
    points = np.array([template.face.landmarks[name] for name in ("nose_tip", "nose_bridge")])
    target_points = nearest_anchors(points, template.face.mesh).on(matched_vertices)
    assert lengths(target_points[0] - scans[1].face.landmarks["nose_tip"]) < 1
    restored_points = nearest_anchors(target_points, template.face.mesh.moved(matched_vertices)).on(
        template.vertices
    )
    assert restored_points == pytest.approx(points, abs=0.05)

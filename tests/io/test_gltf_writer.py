import attrs
import numpy as np
import pytest

from fexframe.data import Mesh
from fexframe.errors import FexframeError
from fexframe.io.gltf_writer import Track, write_glb
from fexframe.io.meshes import read_mesh

RNG = np.random.default_rng(0)
VERTICES = [(0, 0, 0), (100, 0, 0), (100, 80, 0), (0, 80, 30)]
TEXTURES = tuple(RNG.integers(0, 256, (2, 5, 7, 3), np.uint8))
COLOURS = RNG.integers(0, 256, (4, 3), np.uint8)
UNTEXTURED_MESH = Mesh(VERTICES, [(0, 1, 2), (0, 2, 3)])
TEXTURED_MESH = attrs.evolve(UNTEXTURED_MESH, uv=RNG.random((2, 3, 2)), textures=TEXTURES[:1])
MESHES = {
    "untextured": UNTEXTURED_MESH,
    "vertex colours": attrs.evolve(UNTEXTURED_MESH, colours=COLOURS),
    "textured": TEXTURED_MESH,
    "two textures": attrs.evolve(TEXTURED_MESH, textures=TEXTURES, materials=np.array([1, 0])),
    "partly textured": attrs.evolve(TEXTURED_MESH, materials=np.array([-1, 0]), colours=COLOURS),
    "degenerate": Mesh([*VERTICES, (1, 1, 1), (5, 5, 5)], [(0, 1, 2), (4, 4, 4)]),
}


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize("is_animated", [False, True])
def test_write_glb_passes_khronos_validator(tmp_path, find_gltf_errors, name, is_animated):
    mesh = MESHES[name]
    targets = {"rire é": np.ones_like(mesh.vertices), "zero": np.zeros_like(mesh.vertices)}
    track = Track("laugh", np.array([0, 0.04]), {"rire é": np.array([0, 1])})
    write_glb(tmp_path / "a.glb", mesh, *((targets, [track]) if is_animated else ()))
    assert find_gltf_errors(tmp_path / "a.glb") == []


def test_khronos_validator_rejects_wrong_accessor_count(tmp_path, find_gltf_errors):
    path = tmp_path / "a.glb"
    write_glb(path, UNTEXTURED_MESH)
    path.write_bytes(path.read_bytes().replace(b'"count":4', b'"count":3'))
    assert find_gltf_errors(path)


def test_write_glb_round_trips_texture_and_geometry_in_metres(tmp_path):
    write_glb(tmp_path / "a.glb", TEXTURED_MESH)
    mesh = read_mesh(tmp_path / "a.glb")
    expected_corners = TEXTURED_MESH.vertices[TEXTURED_MESH.triangles] / 1000
    assert mesh.vertices[mesh.triangles] == pytest.approx(expected_corners)
    assert mesh.uv == pytest.approx(TEXTURED_MESH.uv, abs=1e-6)
    assert np.array_equal(mesh.textures[0], TEXTURES[0])


def test_write_glb_round_trips_vertex_colours(tmp_path):
    write_glb(tmp_path / "a.glb", MESHES["vertex colours"])
    assert np.array_equal(read_mesh(tmp_path / "a.glb").colours, COLOURS)


def test_write_glb_round_trips_targets_and_weights(tmp_path, read_glb):
    targets = {"a": RNG.random((4, 3)), "b": RNG.random((4, 3))}
    write_glb(tmp_path / "a.glb", UNTEXTURED_MESH, targets, [Track("t", [0, 2], {"b": [0.25, 1]})])
    glb = read_glb(tmp_path / "a.glb")
    assert list(glb.targets) == ["a", "b"]
    assert glb.targets["a"] == pytest.approx(targets["a"] / 1000)
    assert glb.times.tolist() == [0, 2]
    assert glb.weights.tolist() == [[0, 0.25], [0, 1]]


@pytest.mark.parametrize(
    ("displacement", "track", "message"),
    [
        (np.zeros((3, 3)), None, r"shape \(4, 3\); got shape \(3, 3\)"),
        (np.full((4, 3), np.nan), None, "12 non-finite values"),
        (np.zeros((4, 3)), Track("t", [0, 0], {"a": [0, 1]}), "strictly increasing"),
        (np.zeros((4, 3)), Track("t", [0, 1], {"b": [0, 1]}), "morph targets"),
        (np.zeros((4, 3)), Track("t", [0, 1], {"a": [0]}), "must be 2 finite values"),
    ],
)
def test_write_glb_rejects_invalid_target_or_track(tmp_path, displacement, track, message):
    with pytest.raises(FexframeError, match=message):
        write_glb(
            tmp_path / "a.glb", UNTEXTURED_MESH, {"a": displacement}, [track] if track else []
        )
    assert not list(tmp_path.iterdir())

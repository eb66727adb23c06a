import attrs
import numpy as np
import pytest

from fexframe.components.factory import create


def get_corner_points(mesh):
    return mesh.vertices[mesh.triangles]


@pytest.mark.parametrize("name", ["despike", "fill-holes", "bilateral"])
def test_preprocessor_gives_same_result_on_unwelded_mesh(dome, name):
    vertices = dome.vertices + np.random.default_rng(0).normal(0, 0.05, dome.vertices.shape)
    vertices[1000, 2] += 20
    triangle_mask = (np.hypot(*(vertices[:, :2] - 15).T) > 4)[dome.triangles].all(1)
    mesh = dome.moved(vertices).keeping(triangle_mask)
    unwelded_mesh = attrs.evolve(
        mesh,
        vertices=get_corner_points(mesh).reshape(-1, 3),
        triangles=np.arange(mesh.triangles.size).reshape(-1, 3),
    )

    expected, actual = map(create("preprocessor", name).clean, (mesh, unwelded_mesh))
    assert not np.array_equal(get_corner_points(expected), get_corner_points(mesh))
    # A patch may start at another corner, so triangles are compared by their sorted centroids.
    for get_values in (get_corner_points, lambda result: result.uv):
        np.testing.assert_allclose(
            np.sort(get_values(actual).mean(1), axis=0),
            np.sort(get_values(expected).mean(1), axis=0),
            atol=0.005,
        )

import numpy as np
import pytest

from fexframe.data import Mesh


@pytest.fixture(params=["range image", "irregular mesh"])
def dome(request):
    """Return an 80 mm square patch of a sphere of radius 100 mm, with uv linear in x and y."""
    from scipy.spatial import Delaunay

    xy = np.stack(np.meshgrid(*[np.linspace(-40, 40, 61)] * 2), -1).reshape(-1, 2)
    if request.param == "irregular mesh":
        interior_mask = np.abs(xy).max(1) < 40
        xy[interior_mask] += np.random.default_rng(0).uniform(-0.45, 0.45, (interior_mask.sum(), 2))
    triangles = Delaunay(xy).simplices
    vertices = np.column_stack([xy, np.sqrt(100**2 - (xy**2).sum(1))])
    texture = np.zeros((8, 8, 3), np.uint8)
    return Mesh(vertices, triangles, xy[triangles] / 80 + 0.5, (texture,))

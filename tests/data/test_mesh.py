import numpy as np
import pytest

from fexframe import Mesh, ScanError


@pytest.mark.parametrize(
    ("vertices", "triangles", "message"),
    [
        (np.eye(3), [], "no triangles"),
        (np.eye(3) * np.nan, [[0, 1, 2]], "finite"),
        (np.eye(3), [[0, 1, 4]], "4"),
    ],
)
def test_mesh_rejects_invalid_arrays(vertices, triangles, message):
    with pytest.raises(ScanError, match=message):
        Mesh(vertices, triangles)

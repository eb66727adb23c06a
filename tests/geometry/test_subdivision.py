import igl
import numpy as np

from fexframe.data import Face, Mesh, Template, stack_landmarks
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.subdivision import subdivide_template
from fexframe.geometry.surface import area_vectors
from fexframe.io.templates import load_template


def test_subdivide_template_preserves_vertices_regions_and_apertures():
    coarse = load_template()
    fine = subdivide_template(coarse, 2)
    assert fine == load_template(subdivisions=2)
    assert len(fine.triangles) == 16 * len(coarse.triangles)
    np.testing.assert_array_equal(fine.vertices[: len(coarse.vertices)], coarse.vertices)
    assert fine.feature_points == coarse.feature_points
    assert len(igl.boundary_loop_all(fine.triangles)) == 4
    fine_landmarks, coarse_landmarks = (
        stack_landmarks(transfer_landmarks(template, template.vertices))
        for template in (fine, coarse)
    )
    np.testing.assert_allclose(fine_landmarks, coarse_landmarks, atol=0.3)
    for name, indices in coarse.regions.items():
        assert set(indices) < set(fine.regions[name])
    assert not np.intersect1d(fine.regions["upper_lip"], fine.regions["lower_lip"]).size
    parent_normals = np.repeat(area_vectors(coarse.vertices, coarse.triangles), 16, 0)
    assert ((area_vectors(fine.vertices, fine.triangles) * parent_normals).sum(1) > 0).all()


def test_subdivide_template_interpolates_texture_coordinates():
    vertices = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)])
    coarse = Mesh(vertices, [(0, 1, 2)], [vertices[:, :2]], (np.zeros((2, 2, 3), np.uint8),))
    fine = subdivide_template(Template(Face(coarse, {})), 2).face.mesh
    np.testing.assert_allclose(fine.uv, fine.vertices[fine.triangles, :2])

import attrs
import numpy as np
import pytest

from fexframe.data import Face
from fexframe.geometry.surface import vertex_normals
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe.studies.head_quality import head_quality


def test_head_quality_measures_shape_and_colour_but_not_pose(enrolled_subject, mpeg4):
    head = mpeg4.pose(enrolled_subject, {})
    baseline = head_quality(enrolled_subject, head)
    assert baseline.icp_mm < 0.3

    transform = Similarity(build_rotation_matrix(2, 1, -1), np.array([1.0, -1, 2]))
    quality = head_quality(enrolled_subject, transform.transform_mesh(head))
    assert quality.icp_mm == pytest.approx(baseline.icp_mm, abs=0.05)

    offsets = 2 * np.sin(head.vertices[:, :1] / 6) * vertex_normals(head.vertices, head.triangles)
    assert head_quality(enrolled_subject, head.moved(head.vertices + offsets)).icp_mm > 0.9

    quality = head_quality(enrolled_subject, attrs.evolve(head, textures=(head.textures[0][::-1],)))
    assert quality.lbp_chi_square > 3 * baseline.lbp_chi_square


def test_head_quality_of_cropped_untextured_scan_has_only_icp_error(template_head):
    mesh = template_head.mesh
    upper_half = mesh.keeping(mesh.vertices[mesh.triangles[:, 0], 1] > -50)
    face = Face(upper_half, template_head.face.landmarks)
    quality = head_quality(attrs.evolve(template_head, face=face), mesh)
    assert quality.icp_mm < 0.05
    assert quality.lbp_chi_square is None

import numpy as np

from fexframe import Mesh, load_template
from fexframe.data import stack_landmarks
from fexframe.geometry.surface import lengths
from fexframe.imaging.radial_depth import AzimuthalGrid, RadialDepthMap


def test_radial_depth_map_intersects_face_behind_occluder():
    face = load_template().face
    occluder_vertices = [[-40, -70, 120], [40, -70, 120], [40, 10, 120], [-40, 10, 120]]
    occluder_triangles = np.array([[0, 1, 2], [0, 2, 3]]) + len(face.mesh.vertices)
    scan = Mesh(
        np.vstack([face.mesh.vertices, occluder_vertices]),
        np.vstack([face.mesh.triangles, occluder_triangles]),
    )
    depth_map = RadialDepthMap.from_mesh(face.mesh.vertices, scan, AzimuthalGrid(768))
    points = stack_landmarks(face.landmarks, ["nose_bridge", "nose_tip", "lower_lip_bottom"])
    assert lengths(depth_map.intersect_radial_rays(points) - points).max() < 0.2

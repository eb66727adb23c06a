import numpy as np

from fexframe import Mesh, load_template
from fexframe.geometry.camera import Camera
from fexframe.geometry.raster import interpolate, rasterise, render_colour
from fexframe.geometry.transforms import build_rotation_matrix


def test_rasterise_selects_nearest_triangle_in_either_order():
    far, near = [[0, 0, 1], [9, 0, 1], [0, 9, 1]], [[0, 0, 2], [0, 4, 2], [4, 0, 2]]
    for points, near_index in ((far + near, 1), (near + far, 0)):
        view = rasterise(np.array(points), np.arange(6).reshape(2, 3), (10, 10))
        assert (view.triangle[1, 1], view.triangle[1, 6]) == (near_index, 1 - near_index)
        assert not view.mask[9, 9]


def test_interpolate_returns_points_that_project_to_their_pixels():
    face = load_template().face
    camera = Camera.facing(face.landmarks, (60, 80), build_rotation_matrix(yaw=np.degrees(0.5)))
    view = camera.view(face.mesh)
    points = interpolate(face.mesh.vertices, face.mesh.triangles, view)[view.mask]
    np.testing.assert_allclose(camera.project(points)[:, 1::-1], np.argwhere(view.mask), atol=1e-3)


def test_render_colour_preserves_texture_orientation():
    vertices = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], float)
    triangles = np.array([[0, 1, 2], [0, 2, 3]])
    texture = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    mesh = Mesh(vertices, triangles, (vertices[triangles][..., :2] + 1) / 2, (texture,))
    image = render_colour(mesh, Camera(np.zeros(3), 0.5, (4, 4)).view(mesh))
    np.testing.assert_allclose(image * 255, texture, atol=1e-3)

import attrs
import cv2
import numpy as np
import pytest

from fexframe.data import Registered
from fexframe.errors import FexframeError
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.raster import render_colour
from fexframe.geometry.surface import vertex_normals
from fexframe.geometry.transforms import Similarity, build_rotation_matrix
from fexframe_plugins.animators.head.assembly import build_head


def create_camera(neutral, points, size, yaw=0):
    """Return a camera with 0.2 mm pixels, centred on the feature `points` of `neutral`."""
    centre = neutral.vertices[[neutral.template.feature_points[point] for point in points]].mean(0)
    return Camera(centre, 0.2, size, build_rotation_matrix(yaw))


def test_rest_mesh_reproduces_scan_colour_and_detail(mpeg4, enrolled_subject):
    camera = create_camera(enrolled_subject, ["9.3"], (480, 600))
    meshes = (enrolled_subject.face.mesh, mpeg4.pose(enrolled_subject, {}))
    images = [render_mesh(mesh, camera, oversample=1).astype(np.float32) for mesh in meshes]
    assert np.abs(images[1] - images[0]).mean() < 2
    scan_detail, head_detail = (
        (image - cv2.GaussianBlur(image, (0, 0), 3))[250:330, :100] for image in images
    )
    assert np.corrcoef(scan_detail.ravel(), head_detail.ravel())[0, 1] > 0.9
    assert head_detail.std() > 0.8 * scan_detail.std()


def test_posed_meshes_have_same_topology_and_texture(mpeg4, enrolled_subject):
    rest_mesh = mpeg4.pose(enrolled_subject, {})
    for name in mpeg4.expressions():
        mesh = mpeg4.animate(enrolled_subject, name, 1)
        np.testing.assert_array_equal(mesh.triangles, rest_mesh.triangles)
        np.testing.assert_array_equal(mesh.uv, rest_mesh.uv)
        assert mesh.textures[0] is rest_mesh.textures[0]


@pytest.mark.parametrize("values", [{"close_t_?_eyelid": 1024}, {"close_?_?_eyelid": 700}])
@pytest.mark.parametrize("yaw", [0, 25])
def test_closed_eyelids_occlude_eyeballs(mpeg4, enrolled_subject, values, yaw):
    camera = create_camera(enrolled_subject, ["3.1", "3.2"], (480, 150), yaw)
    skin_triangle_count = len(enrolled_subject.template.triangles)
    open_view = camera.view(mpeg4.pose(enrolled_subject, {}))
    closed_view = camera.view(mpeg4.pose(enrolled_subject, values))
    assert (open_view.triangle >= skin_triangle_count).sum() > 5000
    assert (closed_view.triangle >= skin_triangle_count).sum() == 0


def test_posed_meshes_occlude_background_at_eyes_and_mouth(mpeg4, enrolled_subject):
    camera = create_camera(enrolled_subject, ["9.3"], (400, 620))
    for name in mpeg4.expressions():
        assert camera.view(mpeg4.animate(enrolled_subject, name, 1)).mask.all(), name


def test_teeth_and_cavity_are_visible_only_in_open_mouth(mpeg4, enrolled_subject):
    camera = create_camera(enrolled_subject, ["2.2"], (300, 240))
    skin_triangle_count = len(enrolled_subject.template.triangles)

    def render_interior_brightness(mesh):
        view = camera.view(mesh)
        return render_colour(mesh, view)[view.triangle >= skin_triangle_count].min(1)

    brightness = render_interior_brightness(mpeg4.animate(enrolled_subject, "surprise", 1))
    assert (brightness > 0.4).sum() > 500
    assert (brightness < 0.1).sum() > 2000
    assert not (render_interior_brightness(mpeg4.pose(enrolled_subject, {})) > 0.4).any()


def test_animate_is_equivariant_under_similarity_transform(mpeg4, enrolled_subject):
    transform = Similarity(build_rotation_matrix(100, 40, -60), np.array([1.0, 2.0, 3.0]), 0.001)
    transformed_subject = attrs.evolve(
        enrolled_subject,
        face=transform.transform_face(enrolled_subject.face),
        vertices=transform(enrolled_subject.vertices),
    )
    reference = mpeg4.animate(enrolled_subject, "fear", 1)
    actual = mpeg4.animate(transformed_subject, "fear", 1)
    np.testing.assert_allclose(actual.vertices, transform(reference.vertices), atol=1e-7)
    assert np.abs(actual.textures[0].astype(int) - reference.textures[0]).mean() < 0.1


def test_bake_skin_inpaints_scan_hole(mpeg4, enrolled_subject):
    camera, scan = create_camera(enrolled_subject, ["5.3"], (20, 20)), enrolled_subject.face.mesh
    vertex_mask = np.linalg.norm(scan.vertices - camera.centre, axis=1) > 6
    scan = scan.keeping(vertex_mask[scan.triangles].all(1))
    face = attrs.evolve(enrolled_subject.face, mesh=scan)
    head = mpeg4.pose(attrs.evolve(enrolled_subject, face=face), {})
    wide_camera = attrs.evolve(camera, size=(100, 100))
    expected = render_mesh(scan, wide_camera, oversample=1)[wide_camera.view(scan).mask].mean(0)
    assert np.abs(render_mesh(head, camera) - expected).mean() < 10


def test_assemble_vertices_derives_jaw_transform_from_chin(mpeg4, template_head):
    head = build_head(template_head)
    expected = mpeg4.animate(template_head, "talking", 1).vertices
    actual = head.build_posed_mesh(head.assemble_vertices(expected[: len(head.skin)])).vertices
    assert np.linalg.norm(expected - head.mesh.vertices, axis=1).max() > 6
    assert np.linalg.norm(actual - expected, axis=1).max() < 4


def test_animate_rejects_template_without_chin(mpeg4, template_head):
    feature_points = dict(template_head.template.feature_points)
    del feature_points["2.1"]
    template = attrs.evolve(template_head.template, feature_points=feature_points)
    with pytest.raises(FexframeError, match="must cover the eyes, nose, mouth and chin"):
        mpeg4.animate(Registered.of_template(template), "anger", 1)


def test_bake_skin_removes_sclera_from_mismatched_eyelids(mpeg4, enrolled_subject):
    vertices = mpeg4.pose(enrolled_subject, {"close_?_?_eyelid": 110}).vertices
    neutral = attrs.evolve(enrolled_subject, vertices=vertices[: len(enrolled_subject.vertices)])
    camera = create_camera(neutral, ["3.1", "3.3"], (110, 70))
    open_image, closed_image = (
        render_mesh(mpeg4.animate(neutral, "blink", intensity), camera)[..., 2]
        for intensity in (0, 1)
    )
    skin_value, sclera_value = np.median(closed_image), np.percentile(open_image, 98)
    assert closed_image.max() - skin_value < 0.5 * (sclera_value - skin_value)


def test_build_head_projects_only_unsupported_vertices(mpeg4, template_head):
    scan_vertices, template = template_head.vertices, template_head.template
    temple = scan_vertices[template.feature_points["11.3"]]
    depths = 5 * np.maximum(1 - np.linalg.norm(scan_vertices - temple, axis=1) / 30, 0)
    vertices = scan_vertices - depths[:, None] * vertex_normals(scan_vertices, template.triangles)
    neutral = attrs.evolve(template_head, vertices=vertices, supported=depths == 0)
    skin = mpeg4.pose(neutral, {}).vertices[: len(scan_vertices)]
    assert np.linalg.norm(skin - scan_vertices, axis=1).sum() < 0.3 * depths.sum()
    np.testing.assert_allclose(skin[depths == 0], scan_vertices[depths == 0], atol=1e-9)

import numpy as np
import pytest
from scipy.spatial import Delaunay

from fexframe.components.factory import create
from fexframe.data import Mesh
from fexframe.errors import ConfigError, PluginError
from fexframe.geometry.camera import Camera
from fexframe.geometry.raster import rasterise
from fexframe.geometry.surface import vertex_normals
from fexframe.geometry.transforms import build_rotation_matrix

CHANNEL_COUNTS = {
    "texture": 3,
    "albedo": 3,
    "depth": 1,
    "normals": 3,
    "curvature": 1,
    "shape-index": 1,
    "gradient": 1,
}
CAMERA = Camera(np.zeros(3), 1.0, (81, 81))
CENTRE_WINDOW = np.s_[25:56, 25:56]


def compute_sphere_height(x, y):
    return np.sqrt(50**2 - x**2 - y**2) - 50


def build_patch(compute_height=compute_sphere_height, vertex_count=4000, noise=0.0):
    """Return a 60 mm square height field over random points, which has many sliver triangles."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(-30, 30, (vertex_count, 2))
    z = compute_height(*xy.T) + rng.normal(0, noise, vertex_count)
    return Mesh(np.c_[xy, z], Delaunay(xy).simplices)


def apply_grey_levels(mesh, grey):
    colours = np.repeat(np.round(255 * grey)[:, None], 3, 1).astype(np.uint8)
    return Mesh(mesh.vertices, mesh.triangles, colours=colours)


def render_image(name, mesh, camera=CAMERA, **options):
    return create("renderer", name, **options).render(mesh, camera.view(mesh))


@pytest.mark.parametrize("name", CHANNEL_COUNTS)
@pytest.mark.parametrize("has_colour", [False, True])
def test_renderer_satisfies_contract(name, has_colour):
    mesh = build_patch()
    mesh = apply_grey_levels(mesh, 0.5 + mesh.vertices[:, 0] / 100) if has_colour else mesh
    image = render_image(name, mesh)
    assert image.shape == (81, 81, CHANNEL_COUNTS[name]) and image.dtype == np.float32
    assert np.isfinite(image).all() and not image[~CAMERA.view(mesh).mask].any()
    assert not render_image(name, mesh.moved(mesh.vertices + 500)).any()
    assert len({create("renderer", name), create("renderer", name)}) == 1


@pytest.mark.parametrize(("vertex_count", "noise"), [(600, 0), (40_000, 0), (4000, 0.05)])
def test_curvature_is_accurate_for_any_density_and_noise(vertex_count, noise):
    image = render_image(
        "curvature", build_patch(vertex_count=vertex_count, noise=noise), scale=3.0
    )[CENTRE_WINDOW]
    assert image.mean() == pytest.approx(1 / 50, rel=0.05)
    assert image.std() < 0.15 / 50


def test_curvature_ignores_degenerate_triangles_and_unused_vertices():
    mesh = build_patch()
    degenerate_mesh = Mesh(
        np.vstack([mesh.vertices, [0, 0, 900]]), np.vstack([mesh.triangles, [5, 5, 9]])
    )
    assert render_image("curvature", degenerate_mesh) == pytest.approx(
        render_image("curvature", mesh), abs=2e-3
    )


def test_curvature_scale_attenuates_high_frequencies():
    sinusoid = build_patch(lambda x, y: 0.2 * np.sin(x), vertex_count=20_000)
    fine_std, coarse_std = (
        render_image("curvature", sinusoid, scale=scale)[CENTRE_WINDOW].std()
        for scale in (0.5, 4.0)
    )
    assert fine_std > 0.04 and coarse_std < 0.005


def test_curvature_is_independent_of_view_parameterisation():
    mesh = build_patch()
    uv_view = rasterise(mesh.vertices * (2, -0.5, 0) + (64, 20, 0), mesh.triangles, (128, 40))
    image = create("renderer", "curvature").render(mesh, uv_view)
    assert np.median(image[uv_view.mask]) == pytest.approx(1 / 50, rel=0.05)


@pytest.mark.parametrize(
    ("compute_height", "expected"),
    [
        (compute_sphere_height, 1),
        (lambda x, y: -(x**2) / 100, 0.5),
        (lambda x, y: x * y / 100, 0),
        (lambda x, y: -compute_sphere_height(x, y), -1),
    ],
)
def test_shape_index_distinguishes_cap_ridge_saddle_and_cup(compute_height, expected):
    image = render_image("shape-index", build_patch(compute_height))
    assert np.median(image[CENTRE_WINDOW]) == pytest.approx(expected, abs=0.05)


def test_depth_uses_millimetres_and_normals_use_camera_axes():
    depth = render_image("depth", build_patch())[40, 60, 0]
    assert depth == pytest.approx(compute_sphere_height(20, 0), abs=0.05)
    rotated_camera = Camera(np.zeros(3), 1.0, (81, 81), build_rotation_matrix(yaw=30))
    normal = render_image("normals", build_patch(lambda x, y: 0 * x), rotated_camera)[40, 40]
    assert normal == pytest.approx([0.5, 0, 0.75**0.5], abs=1e-4)


def test_albedo_removes_shading_and_preserves_dark_band():
    mesh = build_patch()
    shading = 0.5 + vertex_normals(mesh.vertices, mesh.triangles) @ (0.4, 0.1, 0.4)
    shaded_mesh = apply_grey_levels(mesh, shading * np.where(mesh.vertices[:, 1] > 20, 0.2, 0.6))
    texture, albedo = render_image("texture", shaded_mesh), render_image("albedo", shaded_mesh)
    skin_window, band_window = np.s_[25:65, 15:65], np.s_[14:17, 20:60]
    assert albedo[skin_window].std() < 0.1 * texture[skin_window].std()
    assert albedo[band_window].mean() / albedo[skin_window].mean() == pytest.approx(1 / 3, abs=0.02)


def test_gradient_measures_slope_and_ignores_boundary():
    ramp = build_patch(lambda x, y: 100 + 0.3 * x + 0.4 * y)
    assert render_image("gradient", ramp, of="depth")[CENTRE_WINDOW] == pytest.approx(0.5, abs=1e-3)
    assert render_image("gradient", ramp, of="depth").max() < 0.6
    vector = render_image("gradient", ramp, of="depth", output="vector")[40, 40]
    assert vector == pytest.approx([0.3, 0.4], abs=1e-3)


def test_curvature_rejects_zero_scale():
    with pytest.raises(ConfigError, match="scale"):
        create("renderer", "curvature", scale=0.0)


class MissingChannelRenderer:
    def render(self, mesh, view):
        return view.depth


def test_gradient_attributes_invalid_image_to_source_renderer():
    with pytest.raises(PluginError, match=r"MissingChannelRenderer.*violated its contract"):
        render_image("gradient", build_patch(), of=MissingChannelRenderer())

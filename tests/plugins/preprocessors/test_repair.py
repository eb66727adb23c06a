import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Mesh
from fexframe.geometry.surface import area_vectors, find_boundary_edges, find_edges, lengths
from fexframe.geometry.transforms import Similarity, build_rotation_matrix


def preprocess_mesh(mesh, *names, **options):
    for name in names:
        mesh = create("preprocessor", name, **options).clean(mesh)
    return mesh


def count_added_triangles(mesh, **options):
    return len(preprocess_mesh(mesh, "fill-holes", **options).triangles) - len(mesh.triangles)


def measure_radial_errors(mesh):
    return np.abs(lengths(mesh.vertices) - 100)


def measure_uv_error(mesh):
    return np.abs((mesh.uv - 0.5) * 80 - mesh.vertices[mesh.triangles][..., :2]).max()


def select_disc(mesh, x, y, radius):
    return lengths(mesh.vertices[:, :2] - (x, y)) < radius


def remove_vertices(mesh, vertex_mask):
    return mesh.keeping(~vertex_mask[mesh.triangles].any(1))


def add_spikes(mesh):
    vertices = mesh.vertices.copy()
    vertices[select_disc(mesh, 0, 0, 0.7), 2] += 5
    vertices[select_disc(mesh, 20, 8, 1.5), 2] -= 15  # a spike of several vertices
    vertices[select_disc(mesh, -40, 0, 0.7), 2] += 30  # on the boundary
    return mesh.moved(vertices)


def add_noise(mesh):
    noise = np.random.default_rng(1).normal(0, 0.15, (len(mesh.vertices), 1))
    return mesh.moved(mesh.vertices + noise * (0, 0, 1))


def test_despike_removes_only_spikes(dome):
    scan = add_spikes(add_noise(dome))
    result = preprocess_mesh(scan, "despike")
    assert measure_radial_errors(result).max() < 1
    assert len(result.vertices) == (measure_radial_errors(scan) < 1).sum()
    assert measure_uv_error(result) < 1e-4


def test_despike_preserves_step_and_removes_isolated_triangle(dome):
    step_vertices = dome.vertices + 8 * (dome.vertices[:, :1] > 0) * (0, 0, 1)
    vertex_count = len(step_vertices)
    vertices = np.vstack([step_vertices, np.eye(3) + 200])
    colours = (vertices % 256).astype(np.uint8)
    triangles = np.vstack([dome.triangles, vertex_count + np.arange(3)])
    result = preprocess_mesh(Mesh(vertices, triangles, colours=colours), "despike")
    assert np.array_equal(result.vertices, step_vertices)
    assert np.array_equal(result.colours, colours[:vertex_count])


def test_fill_holes_preserves_orientation_and_texture(dome):
    crescent_mask = select_disc(dome, -15, 10, 5) & ~select_disc(dome, -11, 10, 4)
    result = preprocess_mesh(
        remove_vertices(dome, select_disc(dome, 10, -10, 4) | crescent_mask), "fill-holes"
    )
    areas = area_vectors(result.vertices, result.triangles)[:, 2]
    assert len(find_boundary_edges(result.triangles)) == len(find_boundary_edges(dome.triangles))
    assert find_edges(result.triangles)[1].max() == 2
    assert areas.min() > -1e-9
    assert areas.sum() == pytest.approx(80**2)
    assert measure_uv_error(result) < 1e-4


def test_fill_holes_closes_holes_that_share_vertex(dome):
    vertex = np.flatnonzero(select_disc(dome, 0, 0, 0.7))[0]
    fan = np.flatnonzero((dome.triangles == vertex).any(1))
    common_vertex_counts = np.isin(dome.triangles[fan], dome.triangles[fan[0]]).sum(1)
    non_adjacent_index = fan[common_vertex_counts == 1][0]
    open_mesh = dome.keeping(
        np.setdiff1d(np.arange(len(dome.triangles)), [fan[0], non_adjacent_index])
    )
    assert len(preprocess_mesh(open_mesh, "fill-holes").triangles) == len(dome.triangles)


def test_fill_holes_skips_wide_holes_and_outer_boundaries(dome):
    annular_hole_mesh = remove_vertices(
        dome, select_disc(dome, 0, 0, 20) & ~select_disc(dome, 0, 0, 4)
    )
    assert count_added_triangles(annular_hole_mesh) == 0
    wide_hole_mesh = remove_vertices(dome, select_disc(dome, 0, 0, 12))
    assert count_added_triangles(wide_hole_mesh) == 0
    assert count_added_triangles(wide_hole_mesh, widest=0.5) > 0


def test_fill_holes_does_not_interpolate_uv_across_seam(dome):
    right_mask = dome.vertices[dome.triangles][..., 0].mean(1) > 0
    atlas = attrs.evolve(dome, uv=dome.uv * 0.3 + 0.7 * right_mask[:, None, None])
    open_mesh = remove_vertices(atlas, select_disc(dome, 0, 0, 4))
    patch_uv = preprocess_mesh(open_mesh, "fill-holes").uv[len(open_mesh.triangles) :]
    assert len(patch_uv)
    assert np.ptp(patch_uv, axis=1).max() < 0.1


def test_bilateral_halves_noise_and_preserves_step(dome):
    scan = add_noise(dome)
    result = preprocess_mesh(scan, "bilateral")
    assert measure_radial_errors(result).mean() < measure_radial_errors(scan).mean() / 2
    step_mesh = dome.moved(dome.vertices + 4 * (dome.vertices[:, :1] > 0.7) * (0, 0, 1))
    result = preprocess_mesh(add_noise(step_mesh), "bilateral", iterations=3)
    assert lengths(result.vertices - step_mesh.vertices).max() < 0.8
    assert np.array_equal(result.uv, dome.uv)


def test_preprocessors_commute_with_similarity_and_do_not_modify_input(dome):
    scan = remove_vertices(add_spikes(add_noise(dome)), select_disc(dome, -10, -20, 3))
    original_vertices = scan.vertices.copy()
    frame = Similarity(build_rotation_matrix(100, 30, -70), np.array([3.0, 1, -2]), 0.001)
    names = "despike", "fill-holes", "bilateral"
    expected = preprocess_mesh(scan, *names)
    actual = preprocess_mesh(frame.transform_mesh(scan), *names)
    assert np.allclose(frame.invert()(actual.vertices), expected.vertices, atol=1e-3)
    assert np.array_equal(scan.vertices, original_vertices)

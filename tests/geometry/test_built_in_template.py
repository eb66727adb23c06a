import subprocess
import sys
from pathlib import Path

import igl
import numpy as np
import pytest
from scipy.spatial import KDTree

from fexframe.data import LANDMARKS
from fexframe.geometry.geodesics import Geodesics
from fexframe.geometry.surface import area_vectors, find_edges
from fexframe.io.templates import load_template

REFLECTION = np.array([-1, 1, 1])


@pytest.fixture(scope="module")
def generated_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "start.npz"
    command = [sys.executable, "-m", "tools.make_head", path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return load_template(path)


@pytest.fixture(params=["generated", "built_in"])
def template(request):
    return (
        load_template()
        if request.param == "built_in"
        else request.getfixturevalue("generated_template")
    )


def test_built_in_template_has_generated_topology(generated_template):
    built_in = load_template()
    np.testing.assert_array_equal(built_in.triangles, generated_template.triangles)
    np.testing.assert_equal(dict(built_in.regions), dict(generated_template.regions))
    assert built_in.feature_points == generated_template.feature_points


def test_template_is_oriented_manifold_with_three_apertures(template):
    triangles = template.triangles
    assert abs(len(template.vertices) - 1827) < 10
    half_edges = np.stack([triangles, np.roll(triangles, -1, 1)], -1).reshape(-1, 2)
    assert len(np.unique(half_edges, axis=0)) == len(half_edges)
    assert len(igl.boundary_loop_all(triangles)) == 4
    assert len(template.vertices) - len(find_edges(triangles)[0]) + len(triangles) == 2 - 4
    assert area_vectors(template.vertices, triangles)[:, 2].sum() > 0


def test_template_is_symmetric(template):
    distances, mirror_indices = KDTree(template.vertices).query(template.vertices * REFLECTION)
    assert distances.max() < 1e-6
    assert set(map(frozenset, mirror_indices[template.triangles])) == set(
        map(frozenset, template.triangles)
    )
    assert set(mirror_indices[template.regions["left_upper_lid"]]) == set(
        template.regions["right_upper_lid"]
    )
    assert mirror_indices[template.feature_points["8.3"]] == template.feature_points["8.4"]


def test_template_covers_face_in_canonical_frame(template):
    landmarks = template.face.landmarks
    assert tuple(landmarks) == LANDMARKS
    eye_midpoint = (landmarks["left_eye_outer"] + landmarks["right_eye_outer"]) / 2
    np.testing.assert_allclose(eye_midpoint, 0, atol=1e-6)
    assert landmarks["left_eye_outer"][0] > 40
    assert template.vertices[:, 1].max() >= 50
    assert template.vertices[:, 1].min() <= landmarks["lower_lip_bottom"][1] - 40
    assert template.vertices[:, 0].max() >= 75


def test_generated_template_has_no_sliver_triangles(generated_template):
    min_angles = np.degrees(
        igl.internal_angles(generated_template.vertices, generated_template.triangles).min(1)
    )
    assert min_angles.min() > 10
    assert np.percentile(min_angles, 5) > 30


def test_template_lips_are_adjacent_but_geodesically_distant(template):
    upper_index, lower_index = template.feature_points["2.2"], template.feature_points["2.3"]
    assert np.linalg.norm(template.vertices[upper_index] - template.vertices[lower_index]) < 1
    assert Geodesics(template.face.mesh).compute_distances(upper_index)[lower_index] > 45
    assert upper_index in template.regions["upper_lip"]
    assert lower_index in template.regions["lower_lip"]


def test_template_cranium_has_four_patches_disjoint_from_lips_and_lids(template):
    patches = [
        template.regions[f"cranium_{name}"] for name in ("nasion", "left", "right", "subnasal")
    ]
    assert min(map(len, patches)) >= 10
    assert sorted(np.concatenate(patches)) == sorted(template.regions["cranium"])
    assert not np.isin(
        template.regions["cranium"], [*template.regions["lips"], *template.regions["lids"]]
    ).any()

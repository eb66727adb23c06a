import numpy as np

from fexframe import load_template
from fexframe.geometry.deformation import (
    DeformationSolver,
    build_bending_matrix,
    get_template_areas,
    interpolate_missing_vertices,
)


def test_deformation_solver_satisfies_normal_equations():
    template, rng = load_template(), np.random.default_rng(0)
    factors = rng.normal(size=(len(template.vertices), 3, 3)) + 2 * np.eye(3)
    weights = factors @ factors.mT * get_template_areas(template)[:, None, None]
    forces = rng.normal(size=template.vertices.shape)
    solution = DeformationSolver(template, 4, 5 * get_template_areas(template)).solve(
        0 * forces, forces, weights, 80
    )
    actual = 4**4 * (build_bending_matrix(template) @ solution) + np.einsum(
        "nij,nj->ni", weights, solution
    )
    np.testing.assert_allclose(actual, forces, atol=1e-3)


def test_vertex_interpolation_displaces_lips_independently():
    template = load_template()
    upper_index, lower_index = template.feature_points["8.1"], template.feature_points["8.2"]
    targets, fixed_mask = template.vertices.copy(), np.zeros(len(template.vertices), bool)
    targets[lower_index, 1] -= 10
    fixed_mask[[upper_index, lower_index]] = True
    vertices = interpolate_missing_vertices(template, template.vertices, targets, fixed_mask)
    dy = (vertices - template.vertices)[:, 1]
    assert dy[template.feature_points["2.3"]] < -9
    assert dy[template.feature_points["2.2"]] > -1

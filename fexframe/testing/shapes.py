"""The contracts of the kinds that deform a registered face."""

import functools
from typing import Any

import attrs
import numpy as np

from fexframe.components import validation
from fexframe.data import Mesh, Registered
from fexframe.geometry.anchors import nearest_anchors
from fexframe.io.templates import load_template
from fexframe.testing.contract import (
    MethodContract,
    expect,
    expect_near,
)
from fexframe.testing.inputs import (
    TEST_RIGID_TRANSFORM,
    apply_test_transform,
    get_test_scan,
    permute_mesh,
)


class MatcherContract(MethodContract):
    """Most checks register a subject's neutral scan to an expression scan."""

    def build_inputs(self) -> tuple[Any, ...]:
        return get_test_scan(), get_test_scan(pose=1).face

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.compute_validated_match(component, *inputs)

    def get_comparable_result(self, result: Any) -> object:
        return result.vertices, result.supported

    def check_returns(self) -> None:
        """match() returns a Registered with all vertices finite, and scalar quality values."""
        _expect_scalar_quality(self.result)

    def check_from_template(self) -> None:
        """Registering the template leaves supported vertices within 3 mm of the scan."""
        target = get_test_scan().face
        result = self.run_on_copies(Registered.of_template(load_template()), target)
        _expect_scalar_quality(result)
        points = result.vertices[result.supported]
        expect(len(points), "no vertex is supported")
        closest_points = nearest_anchors(points, target.mesh).on(target.mesh.vertices)
        expect_near(points, closest_points, 3.0, "measured against the scan's surface")

    def check_order(self) -> None:
        """Renumbering the target's vertices and triangles moves the match by under 2 mm."""
        source, target = self.build_inputs()
        result = self.run_on_copies(source, attrs.evolve(target, mesh=permute_mesh(target.mesh)))
        expect_near(result.vertices, self.result.vertices, 2.0, "for a renumbered scan")

    def check_rigid(self) -> None:
        """The match is equivariant to a rigid motion of both faces, within 2 mm."""
        source, target = self.build_inputs()
        result = self.run_on_copies(
            apply_test_transform(source), TEST_RIGID_TRANSFORM.transform_face(target)
        )
        expect_near(
            result.vertices, TEST_RIGID_TRANSFORM(self.result.vertices), 2.0, "for moved faces"
        )


def _expect_scalar_quality(result: Registered) -> None:
    for name, value in result.quality.items():
        expect(
            np.isreal(value) and np.ndim(value) == 0,
            f"quality '{name}' must be one number, not {value!r}",
        )


class AnimatorContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        return get_test_scan(), self._expression_names[0], 1.0

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.animate_validated_mesh(component, *inputs)

    @functools.cached_property
    def _expression_names(self) -> list[str]:
        return validation.list_validated_expressions(self.component)

    def _animate_expressions(self, intensity: float) -> dict[str, Mesh]:
        neutral = self._first_run[1][0]  # the same object, so that an animator can reuse its rig
        return {
            name: self.fitted_component.animate(neutral, name, intensity)
            for name in self._expression_names
        }

    def check_returns(self) -> None:
        """expressions() lists names, and animate() returns a Mesh with the scan's colour."""
        expect(self.result.has_colour, "animate() must keep the scan's colour, but has no colour")

    def check_topology(self) -> None:
        """Every pose has the same triangles."""
        for name, mesh in [
            *self._animate_expressions(0.0).items(),
            *self._animate_expressions(1.0).items(),
        ]:
            has_same_triangles = np.array_equal(mesh.triangles, self.result.triangles)
            expect(has_same_triangles, f"the triangles change with '{name}' or its intensity")

    def check_rest(self) -> None:
        """Intensity 0 gives the same mesh for every expression, and intensity 1 deforms it."""
        rest_meshes = self._animate_expressions(0.0)
        rest_vertices = rest_meshes[self._expression_names[0]].vertices
        for name, mesh in rest_meshes.items():
            expect_near(mesh.vertices, rest_vertices, 0.001, f"for '{name}' at intensity 0")
        is_deformed = any(
            not np.array_equal(mesh.vertices, rest_vertices)
            for mesh in self._animate_expressions(1.0).values()
        )
        expect(is_deformed, "no expression deforms the head at intensity 1")

    def check_rigid(self) -> None:
        """The head is equivariant to a rigid motion of the neutral scan, within 1 mm."""
        neutral, *pose = self.build_inputs()
        moved_vertices = self.run_on_copies(apply_test_transform(neutral), *pose).vertices
        expect_near(
            moved_vertices, TEST_RIGID_TRANSFORM(self.result.vertices), 1.0, "for a moved face"
        )

"""The contracts of the kinds that produce or read one scan."""

import copy
import math
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np

from fexframe.components import validation
from fexframe.components.options import clone_unfitted
from fexframe.data import LANDMARKS, Array, Mesh, stack_landmarks
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.imaging.portraits import compute_eye_centres
from fexframe.testing.contract import (
    CheckSkipped,
    Contract,
    MethodContract,
    expect,
    expect_close,
    expect_near,
    expect_type,
)
from fexframe.testing.inputs import TEST_RIGID_TRANSFORM, get_test_scan, permute_mesh

_LOADED_SCAN_COUNT = 2


class DatasetContract(Contract):
    def build_inputs(self) -> tuple[Any, ...]:
        return ()

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return component.records()

    def get_worker_payload(self) -> object:
        return self.result

    def get_comparable_result(self, result: Any) -> object:
        labels = [
            (record.id, record.subject, record.expression, record.intensity) for record in result
        ]
        return labels, [
            (record.scan.digest(), record.scan.mesh()) for record in result[:_LOADED_SCAN_COUNT]
        ]

    def check_returns(self) -> None:
        """records() lists Records, and the first scans load."""
        validation.validate_records(self.component, self.result)
        expect(self.result, "records() lists no scan")
        for record in self.result[:_LOADED_SCAN_COUNT]:
            expect_type(record.scan.mesh(), Mesh, "scan.mesh()")
            expect_type(record.scan.landmarks(), Mapping, "scan.landmarks()")
            expect_type(record.scan.paths(), tuple, "scan.paths()")
            expect_type(record.scan.digest(), str, "scan.digest()")

    def check_unique_ids(self) -> None:
        """Record ids are unique."""
        validation.validate_unique_ids(self.component, self.result)

    def check_digests(self) -> None:
        """Different scans have different digests, and therefore different cache keys."""
        first, last = self.result[0].scan, self.result[-1].scan
        if np.array_equal(first.mesh().vertices, last.mesh().vertices):
            raise CheckSkipped("the first and last scans are identical")
        expect(first.digest() != last.digest(), "two different scans have the same digest")


class PreprocessorContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        return (get_test_scan().face.mesh,)

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.preprocess_validated_mesh(component, *inputs)

    def check_returns(self) -> None:
        """clean() returns a Mesh."""
        expect(len(self.result.triangles), "clean() must return at least one triangle")

    def check_keeps_frame(self) -> None:
        """The result is within 2 mm of the scan, also if the scan is moved or in metres."""
        for scale, context in (1.0, "for a moved scan"), (0.001, "for a scan in metres"):
            frame = attrs.evolve(
                TEST_RIGID_TRANSFORM,
                scale=scale,
                translation=TEST_RIGID_TRANSFORM.translation * scale,
            )
            mesh = get_test_scan().face.mesh
            result = self.run_on_copies(frame.transform_mesh(mesh))
            points = frame.invert()(result.vertices[result.triangles[::10, 0]])
            expect_near(points, nearest_anchors(points, mesh).on(mesh.vertices), 2.0, context)


class LandmarkerContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        return (get_test_scan().face.mesh,)

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.locate_validated_landmarks(component, *inputs)

    def check_returns(self) -> None:
        """locate() returns a finite 3D point for each of the 17 landmarks."""
        _ = self.result  # `call_component` validates it

    def check_sides(self) -> None:
        """Left and right are the subject's."""
        for name in (name for name in LANDMARKS if name.startswith("left")):
            right_point = self.result[name.replace("left", "right")]
            expect(self.result[name][0] > right_point[0], f"{name} is not on the subject's left")

    def check_order(self) -> None:
        """Renumbering the scan's vertices and triangles moves the points by under 2 mm."""
        points = self._locate_points(permute_mesh(get_test_scan().face.mesh))
        expect_near(points, stack_landmarks(self.result), 2.0, "for a renumbered scan")

    def check_rigid(self) -> None:
        """The landmarks are equivariant to a rigid motion of the scan, within 5 mm."""
        points = self._locate_points(TEST_RIGID_TRANSFORM.transform_mesh(get_test_scan().face.mesh))
        expect_near(
            points, TEST_RIGID_TRANSFORM(stack_landmarks(self.result)), 5.0, "for a moved scan"
        )

    def _locate_points(self, mesh: Mesh) -> Array:
        return stack_landmarks(self.run_on_copies(mesh))


class EyeFinderContract(LandmarkerContract):
    def check_eyes(self) -> None:
        """eyes() detects both eyes in a frontal image, within 25% of their distance."""
        face = get_test_scan().face
        camera = Camera.facing(face.landmarks, (320, 400))
        photo = render_mesh(face.mesh, camera)
        points = validation.locate_validated_eyes(clone_unfitted(self.component), photo)
        expected = camera.project(compute_eye_centres(face.landmarks))[:, :2]
        error = np.linalg.norm(points - expected, axis=1).max() / math.dist(*expected)
        expect(error < 0.25, f"eyes() errs by {error:.0%} of the eye distance; the maximum is 25%")


class RendererContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        mesh = get_test_scan().face.mesh
        return mesh, _create_camera().view(mesh)

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.render_validated_image(component, *inputs)

    def check_returns(self) -> None:
        """render() returns a finite (height, width, channels) float32 image."""
        expect(self.result.size, "render() must return at least one channel")
        # Validation converts `result` to float32, so this needs the original image.
        dtype = clone_unfitted(self.component).render(*copy.deepcopy(self.build_inputs())).dtype
        expect(dtype == np.float32, f"render() must be float32, not {dtype}")

    def check_background(self) -> None:
        """The image is 0 outside the view's mask."""
        expect(not self.result[~self.build_inputs()[1].mask].any(), "the background is not 0")

    def check_hashable(self) -> None:
        """Renderers with equal options are equal keys in `Sample.pictures`."""
        renderer, clone = self.fitted_component, clone_unfitted(self.component)
        message = "instances with equal options must be equal and hashable; use @attrs.frozen"
        expect(isinstance(renderer, Hashable) and clone in {renderer}, message)

    def check_order(self) -> None:
        """Renumbering the vertices and triangles changes the image by under 5%."""
        mesh = permute_mesh(get_test_scan().face.mesh)
        image = self.run_on_copies(mesh, _create_camera().view(mesh))
        expect_close(image, self.result, 0.05, "when renumbered")

    def check_rigid(self) -> None:
        """Moving the mesh and the camera together changes the image by under 5%."""
        mesh = TEST_RIGID_TRANSFORM.transform_mesh(get_test_scan().face.mesh)
        camera = _create_camera()
        camera = attrs.evolve(
            camera,
            centre=TEST_RIGID_TRANSFORM(camera.centre),
            rotation=TEST_RIGID_TRANSFORM.rotation.T,
        )
        expect_close(self.run_on_copies(mesh, camera.view(mesh)), self.result, 0.05, "when moved")


def _create_camera() -> Camera:
    return Camera.facing(get_test_scan().face.landmarks, (120, 128))

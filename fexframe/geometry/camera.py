"""An orthographic camera and antialiased mesh rendering."""

from typing import Self

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Landmarks, Mesh, View
from fexframe.geometry.mesh_repair import weld_and_orient_mesh
from fexframe.geometry.raster import interpolate, rasterise, render_colour
from fexframe.geometry.surface import normalise_vectors, vertex_normals


@attrs.frozen(eq=False)
class Camera:
    """An orthographic camera whose view direction is -z after `rotation`.

    Attributes:
        centre: (3,) the point that projects to the image centre, at depth 0.
        pixel: The width of a pixel, in mesh units.
        size: Width and height, in pixels.
        rotation: (3, 3) rotation about `centre`, from mesh axes to camera axes.
    """

    centre: Array
    pixel: float
    size: tuple[int, int]
    rotation: Array = attrs.Factory(lambda: np.eye(3))

    @classmethod
    def facing(
        cls, landmarks: Landmarks, size: tuple[int, int], rotation: Array | None = None
    ) -> Self:
        """Return a camera of `size` and `rotation` that covers a face from forehead to chin.

        `landmarks` are in the canonical frame, and include the outer eye corners.
        """
        right, left = landmarks["right_eye_outer"], landmarks["left_eye_outer"]
        eye_distance = float(np.linalg.norm(left - right))
        centre = (left + right) / 2 - np.array([0, 0.3 * eye_distance, 0])
        rotation = np.eye(3) if rotation is None else rotation
        return cls(centre, 2.5 * eye_distance / size[1], size, rotation)

    def project(self, points: Array) -> Array:
        """Return column, row and depth of (..., 3) `points`. Depth increases towards the camera."""
        camera_points = (points - self.centre) @ self.rotation.T
        return np.asarray(camera_points * self._axis_scales + self._principal_point)

    def unproject(self, pixels: Array) -> Array:
        """Return the (..., 3) points whose column, row and depth are `pixels`."""
        camera_points = (pixels - self._principal_point) / self._axis_scales
        return np.asarray(camera_points @ self.rotation + self.centre)

    def view(self, mesh: Mesh) -> View:
        """Rasterise `mesh`, and return the visible triangle and the depth at each pixel."""
        view = rasterise(self.project(mesh.vertices), mesh.triangles, self.size)
        return attrs.evolve(view, rotation=self.rotation)

    def draw_landmarks(
        self,
        image: Array,
        points: Landmarks,
        radius: float,
        rgb: tuple[int, int, int] = (0, 230, 90),
        filled: bool = True,
    ) -> None:
        """Draw a circle of `radius` pixels and colour `rgb` at each of the projected `points`.

        The uint8 `image` is modified in place. Unless `filled`, only outlines are drawn.
        """
        thickness = cv2.FILLED if filled else 1
        for point in points.values():
            centre = np.rint(self.project(point)[:2].clip(-1e4, 1e4) * 16).astype(int).tolist()
            cv2.circle(image, centre, round(radius * 16), rgb, thickness, cv2.LINE_AA, shift=4)

    def scale_resolution(self, factor: int) -> Self:
        """Return a camera with the same field of view and `factor` times the pixels per side."""
        width, height = self.size
        return attrs.evolve(self, pixel=self.pixel / factor, size=(width * factor, height * factor))

    @property
    def _axis_scales(self) -> Array:
        return np.array([1 / self.pixel, -1 / self.pixel, 1])

    @property
    def _principal_point(self) -> Array:
        return np.array([(self.size[0] - 1) / 2, (self.size[1] - 1) / 2, 0])


@attrs.frozen
class Light:
    """A directional light. `direction` is in camera axes; the ambient term is 1 - `strength`."""

    direction: tuple[float, float, float] = (-0.3, 0.4, 1.0)
    strength: float = 0.8


def render_mesh(
    mesh: Mesh,
    camera: Camera,
    light: Light | None = None,
    background: float = 1.0,
    oversample: int = 2,
) -> Array:
    """Render `mesh` with `camera`, and return a (height, width, 3) uint8 RGB image.

    Args:
        light: By default a coloured mesh is unlit, and an uncoloured one has the default `Light`.
        background: A grey level from 0 to 1.
        oversample: The supersampling factor along each axis.
    """
    mesh = mesh if mesh.has_colour else weld_and_orient_mesh(mesh)
    view = camera.scale_resolution(oversample).view(mesh)
    image = render_colour(mesh, view)
    if light or not mesh.has_colour:
        light = light or Light()
        light_direction = normalise_vectors(np.array(light.direction)) @ camera.rotation
        diffuse = np.maximum(vertex_normals(mesh.vertices, mesh.triangles) @ light_direction, 0)
        brightness = 1 - light.strength + 1.15 * light.strength * diffuse
        image *= interpolate(brightness[:, None], mesh.triangles, view)
    # Background pixels are 0, and a masked addition is ten times faster than boolean indexing.
    image = cv2.add(image, np.full(4, float(background)), image, (~view.mask).view(np.uint8))
    image = cv2.resize(image, camera.size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(image, alpha=255))

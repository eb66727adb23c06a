"""Frontal depth images of a posed scan. They do not depend on the triangle winding."""

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.geometry import Camera, Similarity, rasterise, render_colour

DETECTOR_CAMERA = Camera(np.zeros(3), 3.0, (45, 45))
NETWORK_CAMERA = Camera(np.array([0.0, -18.0, 0.0]), 1.0, (160, 192))

_NEAR_PLANE_MM, _FAR_PLANE_MM = 45.0, -90.0
_MIN_COLOUR_DEVIATION = 0.004


@attrs.frozen(eq=False)
class DepthImage:
    """An orthographic rendering in the canonical frame.

    Attributes:
        depth: (height, width) float32, in millimetres.
        valid_mask: (height, width) float32, 1 on the surface and 0 elsewhere.
        colour: (height, width, 3) float32 RGB from 0 to 1.
    """

    camera: Camera
    depth: Array
    valid_mask: Array
    colour: Array | None = None

    def rotate_depth(self, degrees: float) -> DepthImage:
        """Rotate anticlockwise about the image centre, and drop the colour."""
        centre = tuple((side - 1) / 2 for side in self.camera.size)
        matrix = cv2.getRotationMatrix2D(centre, degrees, 1)
        depth, weight = (
            cv2.warpAffine(image, matrix, self.camera.size)
            for image in (self.depth * self.valid_mask, self.valid_mask)
        )
        valid_mask = (weight > 0.5).astype(np.float32)
        return DepthImage(self.camera, depth / np.maximum(weight, 1e-3), valid_mask)


def render_depth_image(
    mesh: Mesh, pose: Similarity, camera: Camera, use_colour: bool = False
) -> DepthImage:
    """Render between the clipping planes. A uniform colour, as exporters assign, is dropped."""
    points = camera.project(pose(mesh.vertices))
    points[points[:, 2] > _NEAR_PLANE_MM] = np.nan
    view = rasterise(points, mesh.triangles, camera.size)
    is_valid = view.mask & (view.depth > _FAR_PLANE_MM)
    rgb = render_colour(mesh, view) if use_colour and mesh.has_colour and is_valid.any() else None
    if rgb is not None and rgb[..., 1][is_valid].std() < _MIN_COLOUR_DEVIATION:
        rgb = None
    return DepthImage(camera, view.depth * is_valid, is_valid.astype(np.float32), rgb)


def blur_masked(image: Array, mask: Array, sigma: float) -> Array:
    """Normalised Gaussian convolution, which extrapolates up to 2.5 `sigma` into holes."""
    size = (2 * int(2.5 * sigma + 0.5) + 1,) * 2
    weight = cv2.GaussianBlur(mask, size, sigma)
    return np.asarray(cv2.GaussianBlur(image * mask, size, sigma) / np.maximum(weight, 1e-6))


def remove_spikes(image: DepthImage) -> Array:
    """The depth after a 3x3 median filter that holes do not bias."""
    extrapolated = blur_masked(image.depth, image.valid_mask, 1.0)
    return np.asarray(cv2.medianBlur(np.where(image.valid_mask > 0, image.depth, extrapolated), 3))


def split_colour(rgb: Array, offset: float) -> tuple[Array, Array]:
    """Log luminance and red-green chromaticity; `offset` limits the gain in dark pixels."""
    red, green, blue = cv2.split(rgb)
    luminance = np.log(0.3 * red + 0.59 * green + 0.11 * blue + offset)
    return luminance, (red - green) / (red + green + 2 * offset)

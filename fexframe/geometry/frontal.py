"""Range images of a scan that faces +z."""

from typing import Self

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe.errors import ScanError
from fexframe.geometry.camera import Camera
from fexframe.geometry.frames import compute_robust_bounds
from fexframe.geometry.frames import millimetres_per_unit as millimetres_per_unit
from fexframe.geometry.grids import find_nearest_valid_samples
from fexframe.geometry.raster import render_colour
from fexframe.geometry.units import Unit as Unit

FRONTAL_POSE_HINT = "the scan must be frontal, with +y up and +z out of the face"

_MAX_IMAGE_SIDE_MM = 1200
_NARROW_SPIKE_MM = 1.5
_WIDE_SPIKE_MM = 5
_MAX_HOLE_WIDTH_MM = 31


@attrs.frozen(eq=False)
class RangeImage:
    """The depth image of a mesh in millimetres, with spikes removed and holes filled.

    Attributes:
        camera: The camera that rendered it.
        depth: (height, width) float32, increasing towards the camera. Outside the scan it is
            extrapolated from the nearest valid pixel, so that filters see no discontinuity.
        mask: (height, width), True on the scan and its filled holes.
        colour: (height, width, 3) RGB from 0 to 1, extrapolated likewise, or None.
    """

    camera: Camera
    depth: Array
    mask: Array
    colour: Array | None

    @classmethod
    def render(cls, mesh: Mesh, camera: Camera, with_colour: bool = False) -> Self:
        """Return the range image of `mesh` from `camera`. `with_colour` also renders `colour`."""
        view = camera.view(mesh)
        if not view.mask.any():
            raise ScanError(f"the mesh covers no pixel of the frontal view; {FRONTAL_POSE_HINT}")
        nearest_indices = find_nearest_valid_samples(view.mask)
        depth = _remove_spikes(view.depth.ravel()[nearest_indices], camera.pixel)
        kernel_size = int(_MAX_HOLE_WIDTH_MM / camera.pixel) | 1
        kernel = np.ones((kernel_size, kernel_size), np.uint8)
        mask = cv2.morphologyEx(view.mask.astype(np.uint8), cv2.MORPH_CLOSE, kernel) > 0
        depth = np.where(view.mask, depth, cv2.GaussianBlur(depth, (0, 0), 2 / camera.pixel))
        colour = render_colour(mesh, view).reshape(-1, 3)[nearest_indices] if with_colour else None
        return cls(camera, depth, mask, colour)

    @classmethod
    def render_frontal(cls, mesh: Mesh) -> Self:
        """Return the range image of all of `mesh` along the z axis, at 1 mm per pixel."""
        lower, upper = compute_robust_bounds(mesh)
        width, height = np.minimum((upper - lower)[:2] + 20, _MAX_IMAGE_SIDE_MM).astype(int)
        return cls.render(mesh, Camera((lower + upper) / 2, 1.0, (int(width), int(height))))

    def smooth_depth(self, sigma_mm: float) -> Array:
        """Return `depth` after a Gaussian filter of standard deviation `sigma_mm`."""
        return np.asarray(cv2.GaussianBlur(self.depth, (0, 0), sigma_mm / self.camera.pixel))

    def unproject_pixel(self, pixel: Array) -> Array:
        """Return the (3,) surface point at `pixel`, a column and row that may be fractional."""
        depth = cv2.getRectSubPix(self.depth, (1, 1), (float(pixel[0]), float(pixel[1])))
        return self.camera.unproject(np.array([pixel[0], pixel[1], depth[0, 0]]))


def _remove_spikes(depth: Array, pixel_mm: float) -> Array:
    """Remove wide spikes by greyscale opening and closing, and narrow ones by a median filter."""
    row_kernel = np.ones((1, int(_WIDE_SPIKE_MM / pixel_mm) | 1), np.uint8)
    kernels = row_kernel, row_kernel.T
    # A ridge or a crease is narrow along one axis; a spike is narrow along both.
    for operation, combine in ((cv2.MORPH_OPEN, np.maximum), (cv2.MORPH_CLOSE, np.minimum)):
        filtered_depth = combine(
            *(cv2.morphologyEx(depth, operation, kernel) for kernel in kernels)
        )
        depth = np.where(np.abs(depth - filtered_depth) > _WIDE_SPIKE_MM, filtered_depth, depth)
    median = cv2.medianBlur(depth, 5)
    return np.where(np.abs(depth - median) > _NARROW_SPIKE_MM, median, depth)

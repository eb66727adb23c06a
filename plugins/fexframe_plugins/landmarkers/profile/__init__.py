"""Paper B's landmarker. Its steps work on images of one scale, centred on the nose tip."""

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Array, Landmarks, Mesh
from fexframe.errors import ScanError
from fexframe.geometry import (
    FRONTAL_POSE_HINT,
    RangeImage,
    Unit,
    build_rotation_matrix,
    compute_procrustes_residual,
    locate_nose_tip,
    millimetres_per_unit,
)
from fexframe_plugins.landmarkers.profile.images import (
    CENTRE_PIXEL,
    PIXELS_PER_MM,
    convert_to_ycrcb,
    render_range_image,
)
from fexframe_plugins.landmarkers.profile.irises import detect_iris_pair, refine_iris
from fexframe_plugins.landmarkers.profile.lids import locate_eye_points
from fexframe_plugins.landmarkers.profile.lips import compute_black_hat, locate_mouth_corners
from fexframe_plugins.landmarkers.profile.midline import locate_midline_rows
from fexframe_plugins.landmarkers.profile.nose import estimate_yaw, locate_nose_wings

_SIDE_SIGNS = {"right": -1, "left": 1}
_MAX_ANGLE_DEGREES = 28
_TYPICAL_PITCH_DEGREES = 6  # the nose bridge lies behind the nose base
_MAX_PROCRUSTES_RESIDUAL_MM = 6.5


@attrs.frozen
class Profile:
    """Rules on the profile, the irises, the nose's curvature and the lip line. Nothing is learned.

    It needs a frontal scan in colour, with open eyes and a closed mouth. Spikes and holes may stay.

    Attributes:
        unit: The scan's unit; by default it is inferred from the scan's size.
    """

    unit: Unit = "auto"

    def locate(self, mesh: Mesh) -> Landmarks:
        if not mesh.has_colour:
            raise ScanError("the scan has no colour, which `profile` needs; `cascade` does not")
        scale = millimetres_per_unit(mesh, self.unit)
        image, irises = _normalise_pose(mesh.moved(mesh.vertices * scale))
        points = {
            name: image.unproject_pixel(pixel)
            for name, pixel in _locate_pixels(image, irises).items()
        }
        _, dy, dz = points["nose_bridge"] - points["nose_base"]
        _check_angle(np.degrees(np.arctan2(dz, dy)) + _TYPICAL_PITCH_DEGREES, "tilted")
        if compute_procrustes_residual(points) > _MAX_PROCRUSTES_RESIDUAL_MM:
            raise ScanError(
                "the points found do not form a face; "
                f"the eyes must be open, the mouth closed, and {FRONTAL_POSE_HINT}"
            )
        return {name: points[name] / scale for name in LANDMARKS}


def _normalise_pose(mesh: Mesh) -> tuple[RangeImage, Array]:
    """The range image with roll and yaw removed, and the approximate iris pixels in it."""
    full_image = RangeImage.render_frontal(mesh)
    image = render_range_image(
        mesh, full_image.unproject_pixel(locate_nose_tip(full_image)), np.eye(3)
    )
    ycrcb = convert_to_ycrcb(image)
    iris_estimates = detect_iris_pair(ycrcb, image.depth)
    irises = np.array(
        [image.unproject_pixel(refine_iris(ycrcb, estimate)[0]) for estimate in iris_estimates]
    )

    image = _correct_roll(mesh, image.camera.centre, np.eye(3), irises)
    yaw = estimate_yaw(image)
    _check_angle(yaw, "turned")
    image = _correct_roll(
        mesh, image.camera.centre, build_rotation_matrix(yaw=-yaw) @ image.camera.rotation, irises
    )
    image = render_range_image(
        mesh, image.unproject_pixel(_refine_nose_tip(image)), image.camera.rotation
    )
    return image, image.camera.project(irises)[:, :2]


def _correct_roll(mesh: Mesh, tip: Array, rotation: Array, irises: Array) -> RangeImage:
    dx, dy, _ = rotation @ (irises[1] - irises[0])
    roll = np.degrees(np.arctan2(dy, dx))
    _check_angle(roll, "rolled")
    return render_range_image(mesh, tip, build_rotation_matrix(roll=-roll) @ rotation)


def _check_angle(degrees: float, rotation_name: str) -> None:
    if abs(degrees) > _MAX_ANGLE_DEGREES:
        raise ScanError(
            f"the face seems {rotation_name} by {abs(degrees):.0f} degrees; {FRONTAL_POSE_HINT}"
        )


def _refine_nose_tip(image: RangeImage) -> Array:
    """The depth maximum near the centre, which moves when the face is rotated."""
    window = slice(CENTRE_PIXEL - 8 * PIXELS_PER_MM, CENTRE_PIXEL + 8 * PIXELS_PER_MM + 1)
    depth = image.smooth_depth(2.0)[window, window]
    return np.array(np.unravel_index(depth.argmax(), depth.shape)[::-1]) + window.start


def _locate_pixels(image: RangeImage, irises: Array) -> dict[str, Array]:
    ycrcb = convert_to_ycrcb(image)
    rows = locate_midline_rows(image, compute_black_hat(ycrcb), irises[:, 1].mean())
    points = {name: np.array([CENTRE_PIXEL, row]) for name, row in rows.items()}
    wings = locate_nose_wings(image, rows["nose_tip"], rows["nose_base"])
    corners = locate_mouth_corners(ycrcb, rows["upper_lip_top"], rows["lower_lip_bottom"])
    for index, (side, side_sign) in enumerate(_SIDE_SIGNS.items()):
        eye = locate_eye_points(ycrcb, *refine_iris(ycrcb, irises[index]), side_sign)
        points |= {f"{side}_eye_{part}": pixel for part, pixel in eye.items()}
        points |= {f"{side}_nose_wing": wings[index], f"{side}_mouth_corner": corners[index]}
    return points

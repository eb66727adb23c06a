"""The images of matches and of failed scans in reports."""

import attrs
import cv2
import numpy as np

from fexframe.data import Array, Mesh, Record, Registered
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.geometry.camera import Camera, Light, render_mesh
from fexframe.geometry.raster import has_colour_variation
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.imaging.contacts import get_apertures
from fexframe.imaging.overview import render_stored_pose
from fexframe.io.images import encode_image
from fexframe.workers.cached_map import CacheEntry

_OVERVIEW_SIZE = (160, 200)
_CLOSEUP_ZOOM = 1.5
_SUPPORTED_RGB, _UNSUPPORTED_RGB = (205, 198, 190), (90, 150, 230)
_EDGE_RGB = ((0, 230, 90), (255, 225, 0))  # upper, lower
_SUBPIXEL_BITS = 4


def render_thumbnail(result: Registered) -> bytes:
    """Return `render_match_image(result)` as a JPEG."""
    return encode_image(render_match_image(result), ".jpg")


def render_match_image(result: Registered, scale: int = 1) -> Array:
    """Return a uint8 RGB image of `result`, 480 by 400 pixels times `scale`.

    On the left is a close-up of the scan with the matched lip and lid edges and landmarks. On the
    right are the scan and, below it, the mesh.
    """
    camera = Camera.facing(result.face.landmarks, _OVERVIEW_SIZE).scale_resolution(scale)
    landmarks = transfer_landmarks(result.template, result.vertices)
    closeup_camera = camera.scale_resolution(2)
    centre = (landmarks["nose_bridge"] + landmarks["lower_lip_bottom"]) / 2
    closeup_camera = attrs.evolve(
        closeup_camera, centre=centre, pixel=closeup_camera.pixel / _CLOSEUP_ZOOM
    )
    mesh = result.face.mesh
    mesh = mesh if has_colour_variation(mesh) else Mesh(mesh.vertices, mesh.triangles)
    closeup = render_mesh(mesh, closeup_camera, oversample=1)
    plain_closeup = cv2.resize(closeup, camera.size, interpolation=cv2.INTER_AREA)
    for aperture in get_apertures(result.template).values():
        for chain, rgb in zip(aperture.chains, _EDGE_RGB, strict=True):
            pixels = closeup_camera.project(result.vertices[chain])[:, :2].clip(-1e4, 1e4)
            polyline = np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(closeup, [polyline], False, rgb, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    other_landmarks = {name: point for name, point in landmarks.items() if "_eye_" not in name}
    closeup_camera.draw_landmarks(closeup, other_landmarks, 1.2, _UNSUPPORTED_RGB)
    colours = np.where(result.supported[:, None], _SUPPORTED_RGB, _UNSUPPORTED_RGB)
    coloured_mesh = attrs.evolve(result.mesh, colours=colours.astype(np.uint8))
    mesh_image = render_mesh(coloured_mesh, camera, Light(), oversample=1)
    return np.hstack([closeup, np.vstack([plain_closeup, mesh_image])])


def render_failed_scan(record: Record) -> CacheEntry:
    """Return, under `jpeg`, two views of the scan of `record`, whose pose is unknown."""
    mesh = record.scan.mesh()
    rotations = np.eye(3), build_rotation_matrix(yaw=90)
    views = [render_stored_pose(mesh, (240, 300), rotation) for rotation in rotations]
    return {"jpeg": encode_image(np.hstack(views), ".jpg")}

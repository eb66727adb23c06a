"""Defines the settings of an animation."""

from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np
from attrs.validators import and_, deep_iterable, ge, gt, le, optional

from fexframe.components.factory import slot
from fexframe.data import Array, Mesh, Registered
from fexframe.errors import ConfigError
from fexframe.geometry.camera import Camera, Light, render_mesh
from fexframe.geometry.transforms import build_rotation_matrix
from fexframe.io.fap import FapFrame, Unflagged
from fexframe.kinds import Animator
from fexframe.matching.settings import MatchSettings

_ANGLE_VALIDATOR: Any = and_(ge(-360), le(360))
_ANGLES_VALIDATOR: Any = deep_iterable(_ANGLE_VALIDATOR)
_VIEW_MARGIN_FACTOR = 1.12


@runtime_checkable
class FapPlayer(Protocol):
    """An animator that supports `.fap` files."""

    def play(self, neutral: Registered, frame: FapFrame) -> Mesh:
        """Return the head of `neutral`, posed by `frame`."""


@attrs.frozen(kw_only=True)
class RenderSettings:
    """The camera and light of the preview images. Angles are in degrees.

    Attributes:
        yaw: The rotation of the face towards its left.
        pitch: The downward rotation of the face.
        roll: The rotation of the face towards its right shoulder.
        light: The azimuth (to the viewer's right) and elevation of a directional light. By default
            the texture is not shaded.
        light_strength: The fraction of the brightness that comes from `light`.
        height: The image height in pixels.
    """

    yaw: float = attrs.field(default=0, validator=_ANGLE_VALIDATOR)
    pitch: float = attrs.field(default=0, validator=_ANGLE_VALIDATOR)
    roll: float = attrs.field(default=0, validator=_ANGLE_VALIDATOR)
    light: tuple[float, float] | None = attrs.field(
        default=None, validator=optional(_ANGLES_VALIDATOR)
    )
    light_strength: float = attrs.field(default=0.6, validator=[ge(0), le(1)])
    height: int = attrs.field(default=360, validator=[ge(64), le(2048)])

    def render_image(self, mesh: Mesh, bounding_points: Array) -> Array:
        """Return an antialiased uint8 image of `mesh` that contains (n, 3) `bounding_points`."""
        size = (self.height * 5 // 6, self.height)
        rotation = build_rotation_matrix(self.yaw, self.pitch, self.roll)
        view_points = bounding_points @ rotation.T
        pixel_mm = _VIEW_MARGIN_FACTOR * float((np.ptp(view_points[:, :2], axis=0) / size).max())
        centre = (view_points.min(0) + view_points.max(0)) / 2 @ rotation
        light = None
        if self.light:
            x, y, z = build_rotation_matrix(self.light[0], -self.light[1])[:, 2]
            light = Light((x, y, z), self.light_strength)
        return render_mesh(mesh, Camera(centre, pixel_mm, size, rotation), light)


@attrs.frozen(kw_only=True)
class AnimationSettings(MatchSettings):
    """The settings for matching, posing and rendering a scan.

    Attributes:
        subdivisions: The default is 1, because a coarse silhouette is visible in the images.
        intensity: The intensity of each expression in the images, and at morph weight 1.
        unflagged: Whether a FAP that a frame omits keeps its last value or is reset.
    """

    subdivisions: int = attrs.field(
        default=1, validator=attrs.fields(MatchSettings).subdivisions.validator
    )
    animator: Animator = slot("animator", "mpeg4")
    intensity: float = attrs.field(default=1.0, validator=[gt(0), le(2)])
    unflagged: Unflagged = "hold"
    picture: RenderSettings = attrs.Factory(RenderSettings)

    def require_fap_player(self) -> FapPlayer:
        """Return `animator`, or raise `ConfigError` if it has no `play` method."""
        if not isinstance(self.animator, FapPlayer):
            raise ConfigError(
                f"the animator {type(self.animator).__name__} cannot play .fap files; "
                "set 'animator' to 'mpeg4'"
            )
        return self.animator

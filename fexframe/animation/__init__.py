"""Builds an animatable head from one scan: a GLB file, a contact sheet and a GIF."""

from fexframe.animation.scan import animate_scan
from fexframe.animation.settings import AnimationSettings

__all__ = ["AnimationSettings", "animate_scan"]

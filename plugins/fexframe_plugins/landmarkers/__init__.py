"""Registers the built-in landmarkers."""

from fexframe.hookspecs import Component, hookimpl


@hookimpl
def fexframe_landmarkers() -> list[Component]:
    return [
        Component(
            "cascade",
            "Cascaded regression on shape and colour, in any pose and unit (the default)",
            "fexframe_plugins.landmarkers.cascade.landmarker:Cascade",
        ),
        Component(
            "mediapipe",
            "Google's face mesh on a frontal rendering, with models from a directory that you name",
            "fexframe_plugins.landmarkers.mediapipe:MediaPipe",
        ),
        Component(
            "profile",
            "Paper B's profile, iris and lip analysis for frontal neutral scans",
            "fexframe_plugins.landmarkers.profile:Profile",
        ),
    ]

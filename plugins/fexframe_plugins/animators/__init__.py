"""Registers the animators, which pose an enrolled head."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_animators() -> list[Component]:
    return [
        Component(
            "mpeg4",
            "Paper B: poses a head by MPEG-4 facial animation parameters",
            "fexframe_plugins.animators.mpeg4:Mpeg4",
        ),
        Component(
            "morphable",
            "Poses a head with a FEx-MM's expressions, or with those of one matched subject",
            "fexframe_plugins.animators.morphable:Morphable",
        ),
    ]

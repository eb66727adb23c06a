"""Aligners, which superimpose shapes."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_aligners() -> list[Component]:
    return [
        Component(
            "procrustes",
            "Generalised Procrustes analysis on the cranium or any region",
            f"{__name__}.procrustes:Procrustes",
        ),
        Component(
            "robust",
            "Procrustes analysis that estimates the rigid region of each face",
            f"{__name__}.robust:Robust",
        ),
    ]

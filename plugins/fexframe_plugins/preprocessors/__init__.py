"""Preprocessors, which crop, denoise and repair scans."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_preprocessors() -> list[Component]:
    return [
        Component(
            "bilateral",
            "Removes scanner noise and preserves creases",
            f"{__name__}.bilateral:Bilateral",
        ),
        Component(
            "crop", "Paper B: crops a frontal scan to a sphere at the nose", f"{__name__}.crop:Crop"
        ),
        Component(
            "despike",
            "Removes spikes and small disconnected components",
            f"{__name__}.despike:Despike",
        ),
        Component(
            "fill-holes",
            "Fills holes by minimum-area triangulation",
            f"{__name__}.fill_holes:FillHoles",
        ),
    ]

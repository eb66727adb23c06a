"""The bundled measurements."""

from fexframe import Component, hookimpl

_SUMMARIES = {
    "anthropometry": "Farkas's distances and angles",
    "asymmetry": "Asymmetry at rest and of movement, by region and overall",
    "change": "Change of the surface and of movement between visits",
    "movement": "Movement from neutral by region and side, and the weak side",
    "palsy": "Brow, lid and lip positions for each side, after Emotrics",
    "points": "Distances and angles between named points",
}


@hookimpl
def fexframe_measurements() -> list[Component]:
    return [
        Component(name, summary, f"{__name__}.{name}:{name.capitalize()}")
        for name, summary in _SUMMARIES.items()
    ]

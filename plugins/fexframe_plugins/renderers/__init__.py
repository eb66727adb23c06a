"""Renderers, which convert a surface property to an image."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_renderers() -> list[Component]:
    colour_module, shape_module = f"{__name__}.colour", f"{__name__}.shape"
    return [
        Component("texture", "The scan's unlit colour", f"{colour_module}:Texture"),
        Component("albedo", "Colour divided by the estimated shading", f"{colour_module}:Albedo"),
        Component("depth", "Depth towards the camera, in millimetres", f"{shape_module}:Depth"),
        Component("normals", "Unit surface normals in camera axes", f"{shape_module}:Normals"),
        Component(
            "curvature", "Mean curvature at a scale in millimetres", f"{shape_module}:Curvature"
        ),
        Component("shape-index", "Koenderink's shape index", f"{shape_module}:ShapeIndex"),
        Component(
            "gradient", "The image gradient of another renderer", f"{__name__}.gradient:Gradient"
        ),
    ]

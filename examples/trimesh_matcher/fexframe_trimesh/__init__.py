"""Registers trimesh's non-rigid ICP. trimesh is imported only when the matcher is used."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_matchers() -> list[Component]:
    summary = "Optimal-step non-rigid ICP (Amberg et al. 2007) from trimesh, on shape alone"
    return [Component("amberg", summary, "fexframe_trimesh.matcher:Amberg")]

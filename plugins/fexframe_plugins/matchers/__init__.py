"""Dense correspondence methods."""

from fexframe.hookspecs import Component, hookimpl


@hookimpl
def fexframe_matchers() -> list[Component]:
    return [
        Component(
            "flow",
            "A learned expression prior, refined by optical flow on colour or curvature",
            f"{__name__}.flow:Flow",
        ),
        Component(
            "elastix",
            "Paper A: B-spline registration of curvature and albedo images",
            f"{__name__}.elastix:Elastix",
        ),
        Component("icp", "Rigid, then non-rigid ICP, on shape alone", f"{__name__}.icp:Icp"),
        Component("tps", "Paper B: coarse and fine thin-plate splines", f"{__name__}.tps:Tps"),
    ]

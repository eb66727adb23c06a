"""The sequence of solves for each kind of match."""

from collections.abc import Sequence
from typing import Literal

import attrs

from fexframe_plugins.matchers.flow.registration import SolverStage
from fexframe_plugins.matchers.flow.shape_model import ModelWeights


@attrs.frozen
class Step:
    """One linearisation of the data terms, followed by a model fit, a free-form solve or both.

    Attributes:
        outlier_distance_mm: The distance from the scan at which a vertex's weight reaches 0.
        landmark_weight: The weight of a landmark, in square mm of surface.
        model: Refit the shape model, which is the rest shape of the free-form solve.
        solver: The free-form solve. Without it, the vertices are those of the model.
        flow: The optical flow method, if any.
        downscale: The pixel size of the flow, in pixels of the depth map.
        flow_weight: Scales the flow term.
        contact_weight: The weight of each vertex on the edge of closed lips or eyelids.
        static_weight: The weight per square mm of the term that constrains static skin.
    """

    outlier_distance_mm: float
    landmark_weight: float
    model: ModelWeights | None = None
    solver: SolverStage | None = None
    flow: Literal["dense", "lucas_kanade"] | None = None
    downscale: int = 1
    flow_weight: float = 1.0
    contact_weight: float = 0.0
    static_weight: float = 0.0


type Schedule = Sequence[Step]

# The first fit, to the landmarks alone.
TEMPLATE_START = ModelWeights(12, 0.003, 1000, 2000)
NEUTRAL_START = ModelWeights(12, 0.01, 100, 100)

# From the template to a new subject.
TEMPLATE_MODEL = ModelWeights(10, 0.003, 1000, 2000, 100)
TEMPLATE_COARSE: Schedule = [
    *2 * [Step(30, 1500, ModelWeights(16, 0.003, 3000, 6000, 300))],
    *2 * [Step(12, 500, TEMPLATE_MODEL)],
]
TEMPLATE_FINE: Schedule = [
    *2 * [Step(10, 300, solver=SolverStage(6, 12, 0.01))],
    *2 * [Step(8, 20, solver=SolverStage(4), contact_weight=300)],
    *2 * [Step(3, 2, solver=SolverStage(1.5), contact_weight=300)],
]

# From a subject's neutral scan, with or without colour.
NEUTRAL_COARSE: Schedule = [Step(20, 300, ModelWeights(16, 0.05, 1000, 300))]

_CURVATURE_MODEL = ModelWeights(7, 0.01, 1000, 300)
CURVATURE: Schedule = [
    *3 * [Step(8, 30, _CURVATURE_MODEL, None, "dense", 4, 2.5, 30)],
    *3 * [Step(8, 15, None, SolverStage(5, 8), "lucas_kanade", 4, 7, 30, static_weight=2)],
]
SURFACE: Schedule = 2 * [Step(3, 2, solver=SolverStage(1.5), contact_weight=30)]

BRIGHTNESS_COARSE: Schedule = 2 * [
    Step(15, 100, ModelWeights(6, 0.005, 300, 100), None, "dense", 4)
]
_FINE_SOLVER = SolverStage(2.1, 20, 0.05)
BRIGHTNESS_FINE: Schedule = [
    Step(10, 10, ModelWeights(5, 0.005, 200, 50), SolverStage(2.5, 10, 0.03), "dense", 2, 3),
    Step(5, 5, None, SolverStage(2.5, 10), "lucas_kanade", 2),
    Step(4, 0.5, ModelWeights(4, 0.005, 100, 20), SolverStage(2, 10), "lucas_kanade", 2),
    Step(3, 0.5, None, _FINE_SOLVER, "lucas_kanade"),
    Step(3, 0.5, ModelWeights(3, 0.0005, 100, 20), _FINE_SOLVER, "lucas_kanade"),
    Step(3, 0.5, None, _FINE_SOLVER, "lucas_kanade"),
]
# After the curvature flow, for a texture that is usable only in some regions.
BRIGHTNESS_PARTIAL: Schedule = [
    Step(8, 10, None, SolverStage(4, 10, 0.03), "dense", 2),
    *2 * [Step(4, 2, None, SolverStage(3, 10), "lucas_kanade", 2)],
    Step(3, 0.5, None, SolverStage(2.5, 18, 0.05), "lucas_kanade"),
]

from typing import ClassVar

import attrs

import fexframe
from fexframe.matching import MatchPlan, MatchSettings


@attrs.frozen
class PointCounter:
    def match(self, source, target):
        quality = {"source_points": len(source.face.landmarks), "points": len(target.landmarks)}
        return attrs.evolve(source, quality=quality)


@attrs.frozen
class ContourPointCounter(PointCounter):
    uses_contour_points: ClassVar[bool] = True


def test_plan_passes_contour_points_only_to_matchers_that_use_them(tmp_path):
    records = fexframe.create("dataset", "people", subjects=1, expressions=["surprise"]).records()
    runtime = fexframe.Runtime(1, fexframe.Cache(tmp_path))
    for matcher, expects_contours in ((PointCounter(), False), (ContourPointCounter(), True)):
        plan = MatchPlan(records, MatchSettings(matcher=matcher))
        _, match = plan.run(runtime)
        assert (match.quality["points"] > 17) == expects_contours
        assert (match.quality["source_points"] > 17) == expects_contours
        assert "ibug_63" in match.contour_points
        assert tuple(plan.load_registered(match).face.landmarks) == fexframe.LANDMARKS

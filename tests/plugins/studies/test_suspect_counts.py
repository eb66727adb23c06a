"""Every study that matches scans reports its suspect matches."""

import attrs
import pytest

import fexframe
from fexframe.matching.plan import MatchPlan

DATASET = {"use": "people", "subjects": 2, "expressions": ["anger", "fear"], "landmarks": True}
STUDY_SETTINGS = {
    "expression": {"figures": {"model": False, "lengths": []}},
    "recognition": {"descriptor": "mesh-lbp", "simulation": {"expressions": []}},
    "matching": {"landmarks": "supplied"},
}


@pytest.mark.parametrize("name", STUDY_SETTINGS)
def test_study_reports_suspect_ids(name, tmp_path, monkeypatch):
    suspect_id, run_plan = "person002_fear4", MatchPlan.run

    def run_with_one_suspect(plan, runtime):
        for match in run_plan(plan, runtime):
            yield attrs.evolve(match, reason="injected fault" * (match.record.id == suspect_id))

    monkeypatch.setattr(MatchPlan, "run", run_with_one_suspect)
    settings = {"dataset": DATASET, "matcher": {"use": "tps", "passes": 0}, **STUDY_SETTINGS[name]}
    result = fexframe.run({"study": name, **settings}, tmp_path, runtime=fexframe.Runtime(1))
    assert result.suspect_ids == {suspect_id}
    assert "injected fault" in (tmp_path / "report.html").read_text()

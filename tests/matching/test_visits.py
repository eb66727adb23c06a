import attrs
import numpy as np

import fexframe
from fexframe.geometry import Similarity
from fexframe.matching import Match, MatchPlan, ScanFailure


def build_records(*scan_ids):
    """Return records of one subject for ids of the form VISIT_EXPRESSION[_TAKE]."""
    (record,) = fexframe.create("dataset", "people", subjects=1, expressions=[]).records()
    return [
        attrs.evolve(
            record,
            id=scan_id,
            expression=scan_id.split("_")[1],
            tags={"visit": scan_id.split("_")[0]},
        )
        for scan_id in scan_ids
    ]


def run_schedule(monkeypatch, records, failed_ids=(), suspect_ids=()):
    """Return each scan's source id and each result, with the registration replaced by a stub."""
    source_ids = {}

    def run_jobs(plan, pairs, digests, runtime):
        for record, source in pairs:
            source_ids[record.id] = source and source.record.id
            reason = "a warning" if record.id in suspect_ids else ""
            match = Match(record, "", Similarity(), None, None, {}, False, {}, reason, b"")
            yield ScanFailure("an error", record) if record.id in failed_ids else match

    monkeypatch.setattr(MatchPlan, "_run_jobs", run_jobs)
    results = list(MatchPlan(records).run(fexframe.Runtime(1)))
    assert len(results) == len(records)
    return source_ids, {result.record.id: result for result in results}


def test_plan_reads_visit_from_time_point_tag(monkeypatch):
    records = [
        attrs.evolve(record, tags={"time_point": record.tags["visit"]})
        for record in build_records("1_neutral", "2_neutral", "2_smile")
    ]
    assert run_schedule(monkeypatch, records)[0]["2_smile"] == "2_neutral"


def test_plan_matches_each_scan_to_neutral_of_its_visit(monkeypatch):
    records = build_records(
        "1_smile", "2_smile", "3_smile", "2_neutral", "1_neutral", "2_neutral_b"
    )
    assert run_schedule(monkeypatch, records)[0] == {
        "1_neutral": None,
        "1_smile": "1_neutral",
        "2_neutral": "1_neutral",
        "2_neutral_b": "2_neutral",
        "2_smile": "2_neutral",
        "3_smile": "1_neutral",
    }


def test_plan_replaces_failed_visit_neutral(monkeypatch):
    records = build_records(
        "1_neutral", "2_neutral", "2_neutral_b", "2_smile", "3_neutral", "3_smile"
    )
    source_ids = run_schedule(monkeypatch, records, failed_ids={"2_neutral", "3_neutral"})[0]
    assert (source_ids["2_smile"], source_ids["3_smile"]) == ("2_neutral_b", "1_neutral")


def test_plan_propagates_warning_within_visit(monkeypatch):
    records = build_records("1_neutral", "1_smile", "2_neutral", "2_smile")
    results = run_schedule(monkeypatch, records, suspect_ids={"2_neutral"})[1]
    assert results["1_smile"].status == "ok"
    assert results["2_smile"].reason == "its source scan 2_neutral is suspect"


def test_plan_keeps_visits_in_correspondence_and_counts_pending_matches(tmp_path):
    plan = MatchPlan(build_records("1_neutral", "2_neutral", "2_smile"))
    runtime = fexframe.Runtime(1, fexframe.Cache(tmp_path))
    assert len(plan.find_pending_keys(runtime.cache)) == 3
    first, *later_matches = plan.run(runtime)
    assert not plan.find_pending_keys(runtime.cache)
    for match in later_matches:
        assert match.status == "ok"
        assert np.median(np.abs(match.scan_vertices - first.scan_vertices)) < 0.1

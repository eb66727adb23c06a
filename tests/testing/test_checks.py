"""Each contract check fails on a plugin with the corresponding fault."""

import importlib
import itertools
import threading

import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Mesh
from fexframe.errors import ConfigError
from fexframe.kinds import KINDS
from fexframe.morphometrics import Quantity
from fexframe.studies.results import ResultRow, StudyResult
from fexframe.testing import check, list_checks

METHOD_BY_KIND = {
    "dataset": "records",
    "preprocessor": "clean",
    "landmarker": "locate",
    "matcher": "match",
    "renderer": "render",
    "aligner": "transform",
    "decomposer": "decompose",
    "descriptor": "transform",
    "classifier": "scores",
    "animator": "animate",
    "measurement": "measure",
    "metric": "compute",
}
call_counter = itertools.count(1)


def get_example_class(kind):
    return importlib.import_module(f"fexframe.scaffold.templates.{kind}").Example


def create_faulty_plugin(kind, inject_fault):
    """Return the example of `kind`, with `inject_fault(result, *arguments)` applied to results."""
    base, name = get_example_class(kind), METHOD_BY_KIND[kind]

    def faulty_method(self, *arguments):
        return inject_fault(getattr(base, name)(self, *arguments), *arguments)

    return type("Faulty", (base,), {name: faulty_method})()


def shift_values(value, offset):
    """Return `value`, the result of any kind, with `offset` added to its numbers."""
    if isinstance(value, dict):
        return {name: point + offset for name, point in value.items()}
    if isinstance(value, list):
        return [attrs.evolve(record, intensity=offset) for record in value]
    field = next((name for name in ("vertices", "origin") if hasattr(value, name)), None)
    return (
        attrs.evolve(value, **{field: getattr(value, field) + offset}) if field else value + offset
    )


def modify_first_argument(result, first, *_):
    first = first[0].shape if isinstance(first, list) else first
    getattr(first, "vertices", first)[0] += 1
    return result


def run_single_check(kind, component, name):
    results = check(kind, component, skip=list_checks(kind).keys() - {name}).results
    return next(result for result in results if result.check == name)


@attrs.frozen
class ConstantDigestScan(get_example_class("dataset")().records()[0].scan.__class__):
    def digest(self):
        return "a scan"


FAULTS = {
    **{(kind, "returns"): lambda *_: None for kind in METHOD_BY_KIND},
    **{
        (kind, "deterministic"): lambda result, *_: shift_values(result, next(call_counter))
        for kind in METHOD_BY_KIND
    },
    **{
        (kind, "inputs-unchanged"): modify_first_argument
        for kind in METHOD_BY_KIND
        if kind not in ("dataset", "measurement", "metric")
    },
    ("dataset", "unique-ids"): lambda result: result + result,
    ("dataset", "digests"): lambda result: [
        attrs.evolve(record, scan=ConstantDigestScan(record.scan.width)) for record in result
    ],
    ("dataset", "workers"): lambda result: [attrs.evolve(result[0], scan=threading.Lock())],
    ("preprocessor", "keeps-frame"): lambda result, _: shift_values(
        result, -result.vertices.mean(0)
    ),
    ("landmarker", "sides"): lambda result, _: {
        name: point * (-1, 1, 1) for name, point in result.items()
    },
    ("landmarker", "order"): lambda result, mesh: shift_values(result, mesh.vertices[0]),
    ("landmarker", "rigid"): lambda result, _: shift_values(result, -result["nose_tip"]),
    ("matcher", "from-template"): lambda result, *_: shift_values(result, (0, 0, 20)),
    ("matcher", "order"): lambda result, _, target: shift_values(result, target.mesh.vertices[0]),
    ("matcher", "rigid"): lambda result, *_: shift_values(result, -result.vertices.mean(0)),
    ("renderer", "background"): lambda result, *_: result + 1,
    ("renderer", "order"): lambda result, _, view: result * view.triangle[..., None],
    ("renderer", "rigid"): lambda result, mesh, _: result * mesh.vertices[:, 2].max(),
    ("aligner", "order"): lambda result, _: result - result[-1],
    ("aligner", "rigid"): lambda _, shapes: shapes,
    ("decomposer", "unit-length"): lambda result, *_: attrs.evolve(
        result, components=2 * result.components
    ),
    ("decomposer", "order"): lambda result, rows, _: attrs.evolve(result, origin=rows[0]),
    ("descriptor", "order"): lambda result, _: result - result.mean(0),
    ("descriptor", "varies"): lambda result, _: 0 * result,
    ("classifier", "order"): lambda result, _: result / result.sum(0),
    ("classifier", "columns"): lambda result, _: result[:, [2, 0, 1]],
    ("measurement", "deterministic"): lambda *_: [Quantity("count", next(call_counter))],
    ("measurement", "units"): lambda result, _: [attrs.evolve(next(result), unit="degrees")],
    ("measurement", "missing-neutral"): lambda result, face: result if face.neutral else None,
    ("measurement", "not-scanned"): lambda _, face: [Quantity("width", np.ptp(face.vertices))],
    ("metric", "order"): lambda result, trials: result + trials["x"][0],
    ("metric", "resampling"): lambda result, _: result + next(call_counter),
    ("animator", "topology"): lambda result, _, name, intensity: (
        result.reversed() if intensity else result
    ),
    ("animator", "rest"): lambda result, _, name, intensity: shift_values(result, ord(name[0])),
    ("animator", "rigid"): lambda result, *_: shift_values(result, -result.vertices.mean(0)),
}


@pytest.mark.parametrize(("kind", "name"), FAULTS)
def test_check_detects_injected_fault(kind, name, monkeypatch):
    monkeypatch.setenv("FEXFRAME_DEBUG", "1")  # unexpected exceptions must not count as failures
    if name == "workers":
        monkeypatch.delenv("FEXFRAME_DEBUG")
    assert (
        run_single_check(kind, create_faulty_plugin(kind, FAULTS[kind, name]), name).status
        == "failed"
    )


def test_eyes_check_rejects_swapped_eyes():
    class SwappedEyes(get_example_class("landmarker")):
        def eyes(self, photo):
            return create("landmarker", "cascade").eyes(photo)[::-1]

    report = check("landmarker", SwappedEyes(), skip=list_checks("landmarker"))
    assert (
        report.get_check_names("failed") == ["eyes"]
        and "leftmost first" in report.results[-1].detail
    )


def test_every_check_has_injected_fault():
    all_checks = {(kind, name) for kind in KINDS for name in list_checks(kind)}
    study_checks = {("study", "returns"), ("study", "deterministic")}
    assert {name for _, name in all_checks - FAULTS.keys() - study_checks} == {
        "options",
        "workers",
        "hashable",
    }


def test_options_workers_and_hashable_checks_detect_mutable_renderer():
    @attrs.define
    class MutableRenderer:
        call_count: int = 0
        lock: object = attrs.field(init=False, factory=threading.Lock)

        def render(self, mesh, view):
            self.call_count += 1
            return view.mask[..., None].astype(np.float32)

    assert check("renderer", MutableRenderer()).get_check_names("failed") == [
        "options",
        "workers",
        "hashable",
    ]


@pytest.mark.parametrize(
    ("name", "get_value"), [("returns", lambda: None), ("deterministic", call_counter.__next__)]
)
def test_study_checks_detect_missing_and_random_values(name, get_value):
    class FaultyStudy(get_example_class("study")):
        def run_variants(self, variants, runtime):
            rows = [ResultRow("default", "error", get_value())]
            return StudyResult(title="Faulty", results=rows, sections=[])

    study = FaultyStudy(dataset=create("dataset", "people"))
    assert run_single_check("study", study, name).detail.startswith(
        ("no metric has a value", "two runs differ")
    )


@pytest.mark.parametrize(
    ("kind", "inject_fault", "message"),
    [
        (
            "matcher",
            lambda result, *_: attrs.evolve(result, vertices=result.vertices[1:]),
            "must have the shape",
        ),
        ("descriptor", lambda result, _: result * np.nan, "must be finite"),
        ("renderer", lambda result, *_: result.astype(float), "must be float32"),
        ("animator", lambda result, *_: Mesh(result.vertices, result.triangles), "no colour"),
        ("classifier", lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_invalid_return_value_fails_and_skips_other_checks(kind, inject_fault, message):
    report = check(kind, create_faulty_plugin(kind, inject_fault))
    assert (report.get_check_names("failed"), report.get_check_names("passed")) == (["returns"], [])
    with pytest.raises(AssertionError, match=message):
        report.assert_passed()


def test_skipped_checks_are_reported(run_cli):
    with pytest.warns(UserWarning, match="digests skipped: the first and last"):
        check("dataset", get_example_class("dataset")(widths=(1.0,))).assert_passed()
    status, text, _ = run_cli("plugins", "check", "nearest", "--skip", "order")
    assert status == 0
    assert "0 failed, 1 skipped" in text
    with pytest.raises(ConfigError, match="did you mean 'order'"):
        check("classifier", "nearest", skip=["ordre"])


def test_report_fails_if_returns_check_is_skipped(run_cli):
    assert not check("classifier", "nearest", skip=list_checks("classifier")).passed
    status, text, _ = run_cli("plugins", "check", "nearest", "--skip", "returns")
    assert status == 1
    assert "not a pass" in text

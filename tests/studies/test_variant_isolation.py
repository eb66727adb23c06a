"""A faulty plugin in one variant does not change the results of the other variants."""

import pytest

from fexframe import Cache, FexframeError, Runtime, run
from fexframe.workers import CRASH_REASON

DATASET = {"use": "people", "subjects": 4, "expressions": ["anger", "surprise"], "landmarks": True}
STUDIES = {
    "expression": {
        "evaluation": {"folds": 2, "repeats": 3},
        "figures": {"model": False, "lengths": []},
    },
    "recognition": {"simulation": {"expressions": []}},
    "landmarks": {"dataset": {**DATASET, "subjects": 1, "expressions": []}},
    "matching": {"dataset": {**DATASET, "subjects": 1, "expressions": []}},
}
FAULTY_PLUGINS = """
import os
import sys
import threading

import attrs
import numpy as np

from fexframe import Needs


class MutatesShapes:
    needs = Needs(shape=True, neutral=True)

    def fit(self, samples, labels):
        for sample in samples:
            sample.shape[:] = sample.neutral

    def transform(self, samples):
        return np.array([sample.shape[0] for sample in samples])


class MutatesLists(MutatesShapes):
    def fit(self, samples, labels):
        labels.sort()
        samples.reverse()
        for sample in samples:
            sample.landmarks.clear()


class MutatesTemplate:
    def fit(self, shapes, template):
        template.vertices[:] = 0

    def transform(self, shapes):
        return shapes


class MutatesView:
    def render(self, mesh, view):
        mesh.textures[0][:] = view.weights[:] = 0
        return np.random.default_rng(0).random(view.weights.shape)


class MutatesSource:
    def match(self, source, target):
        source.vertices[:] += 5
        return source


class Crashes:
    def fit(self, *_):
        os._exit(1)

    scores = fit


class Exits:
    def fit(self, *_):
        sys.exit(3)

    scores = records = fit


@attrs.define
class Unpicklable:
    lock: object = attrs.field(init=False, factory=threading.Lock)

    def fit(self, *_):
        pass

    scores = fit


class Raises:
    def records(self):
        raise RuntimeError("listing failed")
"""
MEAN_DESCRIPTOR = """
from pathlib import Path

import numpy as np

from fexframe import Needs, create


class Mean:
    @property
    def needs(self):
        renderer = create("renderer", f"{Path(__file__).with_name('renderer.py')}:ScaledTexture")
        return Needs(pictures=(renderer,))

    def fit(self, samples, labels):
        pass

    def transform(self, samples):
        images = [next(iter(sample.pictures.values())) for sample in samples]
        return np.array([image.mean(1).ravel() for image in images])
"""
SCALED_RENDERER = """
import attrs

from fexframe import create


@attrs.frozen
class ScaledTexture:
    def render(self, mesh, view):
        return create("renderer", "texture").render(mesh, view) * {scale}
"""


@pytest.fixture(scope="module")
def plugin_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "faulty.py"
    path.write_text(FAULTY_PLUGINS)
    return path


def run_sweep(study, output_directory, variants, cache=None):
    config = {"study": study, "dataset": DATASET, **STUDIES[study], "sweep": {"method": variants}}
    return run(config, output_directory, runtime=Runtime(1, cache or Cache()))


def run_with_control_variant(study, directory, variants):
    """Return the failures of `variants`. Separate caches make the control run twice."""
    sweep_result = run_sweep(
        study, directory / "sweep", {**variants, "control": {}}, Cache(directory / "sweep-cache")
    )
    control_result = run_sweep(
        study, directory / "control", {"control": {}}, Cache(directory / "control-cache")
    )
    assert [
        row for row in sweep_result.results if row.variant.startswith("control")
    ] == control_result.results
    return {
        label: "\n".join(line for line in sweep_result.failures if label in line)
        for label in variants
    }


@pytest.mark.parametrize("study", ["expression", "recognition"])
def test_crash_or_mutation_fails_only_its_variant(tmp_path, plugin_path, study):
    cases = {
        "crashes": ("classifier", f"{plugin_path}:Crashes", CRASH_REASON),
        "exits": ("classifier", f"{plugin_path}:Exits", CRASH_REASON),
        "unpicklable": ("classifier", f"{plugin_path}:Unpicklable", "cannot pickle"),
    }
    if study == "expression":
        cases["mutates-shapes"] = "descriptor", f"{plugin_path}:MutatesShapes", "read-only"
        cases["mutates-lists"] = "descriptor", f"{plugin_path}:MutatesLists", ""
        cases["mutates-template"] = "aligner", f"{plugin_path}:MutatesTemplate", "read-only"
    else:
        cases["mutates-view"] = "descriptor", {"image": f"{plugin_path}:MutatesView"}, ""
    variants = {label: {slot: use} for label, (slot, use, _) in cases.items()}
    failures = run_with_control_variant(study, tmp_path, variants)
    for label, (*_, cause) in cases.items():
        assert cause in failures[label] and bool(cause) == bool(failures[label])


def test_template_mutation_does_not_affect_other_variants(tmp_path, plugin_path):
    run_with_control_variant(
        "matching", tmp_path, {"mutates-source": {"matcher": f"{plugin_path}:MutatesSource"}}
    )


@pytest.mark.parametrize("study", ["expression", "landmarks", "matching"])
def test_dataset_error_fails_only_its_variant(tmp_path, plugin_path, study):
    variants = {name: {"dataset": {"use": f"{plugin_path}:{name}"}} for name in ("Raises", "Exits")}
    result = run_sweep(study, tmp_path, {**variants, "control": {}})
    assert {row.variant for row in result.results if row.value is not None} == {"control"}
    raise_message, exit_message = result.failures
    assert "faulty.py:Raises' failed in records(): RuntimeError: listing failed" in raise_message
    assert "faulty.py:Exits' failed in records(): SystemExit: 3" in exit_message
    with pytest.raises(FexframeError, match="listing failed"):
        run_sweep(study, tmp_path, variants)


def test_key_includes_renderer_declared_in_needs(tmp_path):
    (tmp_path / "descriptor.py").write_text(MEAN_DESCRIPTOR)
    variants = {"mean": {"descriptor": f"{tmp_path / 'descriptor.py'}:Mean"}}
    accuracies = []
    for scale in (1, 0):
        (tmp_path / "renderer.py").write_text(SCALED_RENDERER.format(scale=scale))
        accuracies.append(run_sweep("expression", tmp_path / "out", variants).results[0].value)
    assert accuracies[0] > accuracies[1] == 0.5


@pytest.mark.parametrize("study", STUDIES)
def test_study_completes_with_unwritable_cache(tmp_path, study):
    (tmp_path / "file").touch()
    result = run_sweep(study, tmp_path / "out", {"default": {}}, Cache(tmp_path / "file/cache"))
    assert not result.failures
    assert result.results == run_sweep(study, tmp_path / "expected", {"default": {}}).results

import errno
import os
from pathlib import Path

import numpy as np
import pytest

from fexframe import Cache, Needs, Runtime, create
from fexframe.recognition import (
    Simulation,
    get_texture_renderer,
    load_dataset_samples,
    load_path_samples,
    preprocess_samples,
)
from fexframe.workers import CRASH_REASON

TEXTURE = get_texture_renderer()
TEXTURE_NEEDS = Needs(pictures=(TEXTURE,))
RENDERER_SOURCE = """
import os

import attrs
import numpy as np


class CrashingRenderer:
    def render(self, mesh, view):
        os._exit(1)


@attrs.frozen
class LoggingRenderer:
    log_stem: str  # an option that names the log itself would put it in the cache key

    def render(self, mesh, view):
        with open(self.log_stem + ".log", "a") as file:
            file.write(".")
        return view.mask[..., None].astype(np.float32)
"""


@pytest.fixture(scope="module")
def plugin_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "renderers.py"
    path.write_text(RENDERER_SOURCE)
    return path


def preprocess_photos(path, runtime):
    samples, eye_finder = load_path_samples(path), create("landmarker", "cascade")
    return preprocess_samples(samples, TEXTURE_NEEDS, eye_finder, None, runtime, "Probes")


def preprocess_scan(needs, cache, simulation=None):
    dataset = create("dataset", "people", subjects=1, expressions=[], landmarks=True)
    samples, eye_finder = load_dataset_samples(dataset), create("landmarker", "cascade")
    runtime = Runtime(1, cache)
    return preprocess_samples(samples, needs, eye_finder, None, runtime, "Scans", simulation)[0]


def test_full_cache_disk_fails_no_sample(tmp_path, photo_table, monkeypatch, no_workers):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "replace", raise_disk_full)
    cache = Cache(tmp_path)
    samples = preprocess_photos(photo_table, Runtime(1, cache))
    assert cache.usage()[0] == 0 and len(samples) == 8
    for sample in samples:
        assert not sample.failure_reasons and TEXTURE in sample.original.pictures


def test_cached_images_start_no_worker(tmp_path, photo_table, monkeypatch):
    expected_samples = preprocess_photos(photo_table, Runtime(1, Cache(tmp_path)))
    monkeypatch.delattr("fexframe.workers.runtime.map_on_workers")
    actual_samples = preprocess_photos(photo_table, Runtime(2, Cache(tmp_path)))
    for actual, expected in zip(actual_samples, expected_samples, strict=True):
        assert np.array_equal(*(item.original.pictures[TEXTURE] for item in (actual, expected)))


def test_renderer_crash_keeps_other_images(plugin_path):
    renderer = create("renderer", f"{plugin_path}:CrashingRenderer")
    sample = preprocess_scan(Needs(pictures=(renderer, TEXTURE)), Cache(None))
    assert sample.failure_reasons == [CRASH_REASON]
    assert list(sample.original.pictures) == [TEXTURE]
    assert not sample.restrict_to(TEXTURE_NEEDS).failure_reasons


def test_additional_needs_reuse_cached_images(tmp_path, plugin_path):
    log_path = tmp_path / "calls.log"
    renderer = create(
        "renderer", f"{plugin_path}:LoggingRenderer", log_stem=str(tmp_path / "calls")
    )
    simulation = Simulation(expressions=("happiness",))
    preprocess_scan(Needs(pictures=(renderer,)), Cache(), simulation)
    assert log_path.read_text() == ".."
    sample = preprocess_scan(Needs(shape=True, pictures=(TEXTURE, renderer)), Cache(), simulation)
    assert log_path.read_text() == ".."
    assert sample.simulated[0].pictures.keys() == {TEXTURE, renderer}
    assert sample.simulated[0].shape is not None


def test_image_is_independent_of_matching():
    unmatched_sample = preprocess_scan(TEXTURE_NEEDS, Cache(None))
    matched_sample = preprocess_scan(Needs(shape=True, pictures=(TEXTURE,)), Cache(None))
    assert unmatched_sample.match is None and matched_sample.match
    assert np.array_equal(
        unmatched_sample.original.pictures[TEXTURE], matched_sample.original.pictures[TEXTURE]
    )

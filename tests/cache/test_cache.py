"""Cache hits for unchanged inputs, misses for changed inputs, and the integrity of entries."""

import importlib
import os
import time

import attrs
import numpy as np
import pytest

import fexframe
from fexframe.cache import Cache, code_digests, make_cache_key
from fexframe.components.options import make_equality_key
from fexframe.data import Face
from fexframe.io.images import encode_image
from fexframe.matching.inputs import resolve_inputs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.settings import MatchSettings
from fexframe.registry import library_versions
from fexframe.workers import processes

COUNTING_LANDMARKER = """
import time
import fexframe

class CountingLandmarker:
    def locate(self, mesh):
        with open({log_path!r}, "a") as log:
            log.write(".")
        start = time.process_time()
        while time.process_time() < start + 0.2:
            pass
        template = fexframe.load_template()
        translation = mesh.vertices[0] - template.vertices[0]
        return {{name: point + translation for name, point in template.face.landmarks.items()}}
"""


def test_moved_and_reordered_scans_hit_cache_without_workers(
    project, expected_match_files, monkeypatch
):
    project.match_scans("first")
    moved_directory = project.scans.rename(project.root / "moved")
    header, *rows = (moved_directory / "manifest.csv").read_text().splitlines()
    (moved_directory / "manifest.csv").write_text("\n".join([header, *reversed(rows)]))
    monkeypatch.setattr(processes, "acquire_worker", lambda: pytest.fail("a worker was used"))
    project.match_scans(scans=moved_directory, runtime=project.create_runtime(2))
    # The provenance records the relative path of each scan, and the ledger hashes the provenance.
    path_dependent_files = dict.fromkeys(["provenance.npz", "outputs.json"])
    assert (
        project.read_files() | path_dependent_files == expected_match_files | path_dependent_files
    )


def test_match_is_invariant_to_record_order(project, expected_match_files):
    records = fexframe.create("dataset", "scans", path=project.scans).records()
    project.match_scans(scans=records[::-1], runtime=project.create_runtime(2))
    assert project.read_files() == expected_match_files


def test_changed_input_invalidates_dependent_matches(project):
    def run_match():
        project.match_scans()
        return project.pop_matched_indices()

    assert run_match() == [0, 1, 2, 3]
    darker_texture = encode_image(np.full((8, 8, 3), 90, np.uint8), ".png")
    (project.scans / "ann_anger_texture0.png").write_bytes(darker_texture)
    assert run_match() == [1]
    points = project.scans / "bob_anger.csv"
    header, first, *other_rows = points.read_text().splitlines()
    name, x, y, z = first.split(",")
    points.write_text("\n".join([header, f"{name},{float(x) + 0.1},{y},{z}", *other_rows]))
    assert run_match() == [3]
    path = project.scans / "bob_neutral.ply"
    mesh, status = fexframe.read_mesh(path), path.stat()
    fexframe.write_mesh(path, mesh.moved(mesh.vertices + 0.01))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_match() == [2, 3]


def test_changed_option_template_or_plugin_invalidates_match(project):
    template, template_path = fexframe.load_template(), project.root / "head.npz"

    def run_match(offset=0.0):
        records = fexframe.create("dataset", "scans", path=project.scans).records()[1:2]
        project.match_scans(
            scans=records, template=template_path, matcher=project.matcher | {"offset": offset}
        )
        return bool(project.pop_matched_indices())

    fexframe.save_template(template, template_path)
    assert [run_match(), run_match(), run_match(offset=0.1)] == [True, False, True]
    face = Face(template.face.mesh.moved(template.vertices + 0.01), template.face.landmarks)
    fexframe.save_template(attrs.evolve(template, face=face), template_path)
    assert run_match()
    plugin = project.root / "stub.py"
    plugin.write_text(plugin.read_text().replace("+ self.offset", "- self.offset"))
    assert [run_match(), run_match()] == [True, False]


def test_key_hashes_path_option_by_content(tmp_path):
    def compute_key(name, content):
        (tmp_path / name).write_text(content)
        return make_cache_key("stage", fexframe.create("dataset", "scans", path=tmp_path / name))

    assert compute_key("a.csv", "one") == compute_key("b.csv", "one") != compute_key("b.csv", "two")


def test_key_includes_base_class_source(tmp_path, monkeypatch):
    source = "class Base:\n    def clean(self, mesh):\n        return mesh\n"
    (tmp_path / "cleaning_base.py").write_text(source)
    (tmp_path / "custom.py").write_text(
        "from cleaning_base import Base\nclass Custom(Base): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plugin = fexframe.create("preprocessor", f"{tmp_path / 'custom.py'}:Custom")
    original_key = make_cache_key("stage", plugin)
    (tmp_path / "cleaning_base.py").write_text(source + ".reversed()")
    code_digests.clear_source_digests()  # as in a new run
    assert make_cache_key("stage", plugin) != original_key


@pytest.mark.parametrize("is_packaged", [False, True])
def test_key_includes_version_of_plugin_dependency(tmp_path, monkeypatch, is_packaged):
    site_directory, name = tmp_path / "site", f"smoother_{is_packaged}"
    (metadata_directory := site_directory / "lab_tools-1.dist-info").mkdir(parents=True)
    (site_directory / "labtools.py").touch()
    (metadata_directory / "top_level.txt").write_text("labtools")
    source = "class Custom:\n    def clean(self, mesh):\n        import os, labtools.smooth as s\n"
    (tmp_path / f"{name}.py").write_text(source)
    for directory in (site_directory, tmp_path):
        monkeypatch.syspath_prepend(directory)

    def compute_key(version):
        (metadata_directory / "METADATA").write_text(f"Name: lab-tools\nVersion: {version}\n")
        library_versions._get_distributions_by_module.cache_clear()  # as in a new run
        code_digests.clear_source_digests()
        monkeypatch.setattr(fexframe, "_STARTED", time.time())
        if is_packaged:
            return make_cache_key("stage", importlib.import_module(name).Custom())
        return make_cache_key(
            "stage", fexframe.create("preprocessor", f"{tmp_path / name}.py:Custom")
        )

    assert compute_key("1.0") == compute_key("1.0") != compute_key("1.1")


def test_landmarks_are_cached_across_matchers_and_commands(project):
    log_path = project.root / "landmarker_calls"
    (project.root / "counting.py").write_text(COUNTING_LANDMARKER.format(log_path=str(log_path)))
    options = {
        "landmarker": f"{project.root / 'counting.py'}:CountingLandmarker",
        "landmarks": "automatic",
    }
    records = fexframe.create("dataset", "scans", path=project.scans).records()
    first = fexframe.find_landmarks(records[:2], runtime=project.create_runtime(), **options)
    assert len(log_path.read_text()) == 2
    for offset in (0.0, 0.1):
        matcher = project.matcher | {"offset": offset}
        plan = MatchPlan(*resolve_inputs(records, options | {"matcher": matcher}, MatchSettings))
        assert all(match.seconds > 0.2 for match in plan.run(project.create_runtime()))
    second = fexframe.find_landmarks(records, runtime=project.create_runtime(), **options)
    assert len(log_path.read_text()) == 4
    for name, points in first.landmarks.items():
        assert (points["nose_tip"] == second.landmarks[name]["nose_tip"]).all()
    fexframe.find_landmarks(
        records, runtime=project.create_runtime(), preprocessors="despike", **options
    )
    assert len(log_path.read_text()) == 8


def test_scan_modified_during_match_is_not_cached(project):
    def modify_texture(label, completed_count, total):
        if completed_count == 1:
            texture = encode_image(np.zeros((8, 8, 3), np.uint8), ".png")
            (project.scans / "bob_anger_texture0.png").write_bytes(texture)

    results = project.match_scans(
        runtime=attrs.evolve(project.create_runtime(), progress=modify_texture)
    )
    assert "changed" in results["bob_anger"].reason
    # Three matches, and the report's image of the failed scan.
    assert project.create_runtime().cache.usage()[0] == 3 + 1


def test_corrupt_entries_are_recomputed(project, expected_match_files):
    project.match_scans()
    project.pop_matched_indices()
    corruptions = [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:20_000] + bytes([content[20_000] ^ 1]) + content[20_001:],
        lambda content: content.replace(b"'<f8'", b"'<f4'"),
    ]
    for corrupt, path in zip(corruptions, sorted((project.root / "cache").iterdir()), strict=True):
        path.write_bytes(corrupt(path.read_bytes()))
    project.match_scans()
    assert project.pop_matched_indices() == [0, 1, 2, 3]
    assert project.read_files() == expected_match_files


def test_get_detects_bit_flip_in_array_header(tmp_path):
    cache = Cache(tmp_path)
    cache.put("key", {"values": np.arange(90_000.0)})
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes().replace(b"(90000,)", b"(80000,)"))
    assert cache.get("key") is None


def test_cached_match_keeps_cpu_time(project):
    plan = MatchPlan(*resolve_inputs(project.scans, {"matcher": project.matcher}, MatchSettings))
    first, second = (
        {match.record.id: match.seconds for match in plan.run(project.create_runtime())}
        for _ in range(2)
    )
    assert first == second
    assert min(first.values()) > 0


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_cache_is_readable_only_by_owner(tmp_path):
    Cache(tmp_path / "cache").put("key", {"a": 1})
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0]


def test_cache_command_prunes_only_cache_files(project, run_cli):
    cache = project.create_runtime().cache
    for key, days in {"oldest": 30, "old": 3, "recent": 2, "used": 40}.items():
        cache.put(key, {"values": np.zeros(125_000)})
        os.utime(cache.folder / f"{key}.fexcache", (time.time() - days * 86400,) * 2)
    assert cache.get("used")
    for name in ("thesis.npz", ".download.partial", ".fexframe-0123.partial"):
        (cache.folder / name).touch()
        os.utime(cache.folder / name, (0, 0))
    assert "4 entries, 4.0 MB" in run_cli("cache")[1]
    assert "3 entries" in run_cli("cache", "--max-days", 10)[1]
    run_cli("cache", "--max-mb", 2.5)
    assert {path.stem for path in cache.folder.glob("*.fexcache")} == {"recent", "used"}
    assert "0 entries" in run_cli("cache", "--clear")[1]
    assert set(project.read_files("cache")) == {"thesis.npz", ".download.partial"}


class PlainPreprocessor:
    def __init__(self, weights):
        self.weights = weights

    def clean(self, mesh):
        return mesh


class SlottedPreprocessor(PlainPreprocessor):
    __slots__ = ("weights",)


@pytest.mark.parametrize("cls", [PlainPreprocessor, SlottedPreprocessor])
def test_keys_distinguish_plain_instances_by_state(cls):
    for make_key in (make_equality_key, lambda value: make_cache_key("stage", value)):
        assert make_key(cls([1])) == make_key(cls([1])) != make_key(cls([2]))
    assert make_equality_key(cls(np.zeros(2000))) != make_equality_key(
        cls(np.eye(1, 2000, 1000)[0])
    )

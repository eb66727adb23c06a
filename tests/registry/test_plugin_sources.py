"""Plugins from a file, a script, a notebook and a package all run on worker processes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from fexframe.scaffold import new_plugin
from fexframe.testing import check

ROOT = Path(__file__).parents[2]

MATCHER = """
from __future__ import annotations
import os
from pathlib import Path
import attrs
import fexframe

@attrs.frozen
class StubMatcher:
    note: Path | None = None

    def match(self, source, target):
        return attrs.evolve(source, face=target, quality={"process": os.getpid()})
"""
STUDY = """
import os
import fexframe

def get_worker_pids(use, jobs):
    dataset = fexframe.create("dataset", "people", subjects=2, expressions=[], landmarks=True)
    runtime = fexframe.Runtime(jobs, fexframe.Cache(None))
    matcher = {"use": use, "note": "my_file.py"}
    matches = fexframe.match(dataset, "out", matcher=matcher, runtime=runtime)
    return [match.quality["process"] for match in matches]

if __name__ == "__main__":
    fexframe.register("matcher", "registered", StubMatcher)
    for jobs in (1, 2):
        for use in USES:
            pids = get_worker_pids(use, jobs)
            assert len(pids) == 2 and os.getpid() not in pids
            print(use, jobs)
"""


@pytest.mark.parametrize("entry_point", ["script", "notebook"])
def test_plugin_from_each_source_runs_on_workers(
    entry_point, tmp_path, install_packages, monkeypatch
):
    uses = ["registered"]
    (tmp_path / "my_file.py").write_text(MATCHER)
    if entry_point == "script":
        uses += ["my_file.py:StubMatcher", "packaged"]
        new_plugin("matcher", "packaged", tmp_path / "package")
        module_path = tmp_path / "package/packaged/matcher.py"
        module_path.write_text(MATCHER.replace("StubMatcher", "PackagedMatcher"))
        monkeypatch.setenv("PYTHONPATH", str(install_packages(tmp_path / "package")))
    program = f"{MATCHER}\nUSES = {uses}\n{STUDY}"
    (tmp_path / "script.py").write_text(program)
    # Like a notebook's cell, the text after -c has no file that a worker could import.
    arguments = ["script.py"] if entry_point == "script" else ["-c", program]
    process = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout.splitlines() == [f"{use} {jobs}" for jobs in (1, 2) for use in uses], (
        process.stderr
    )


def test_single_file_example_passes_contract_checks(run_cli):
    example = ROOT / "examples/landmark_distances.py:LandmarkDistances"
    status, text, _ = run_cli("plugins", "check", example, "--set", "standardise=false")
    assert status == 0
    assert re.search(r"descriptor .*: \d passed, 0 failed, 0 skipped", text)


def test_trimesh_example_passes_contract_checks(install_packages, discover_plugins):
    discover_plugins(install_packages(ROOT / "examples/trimesh_matcher"))
    check("matcher", {"use": "amberg", "iterations": 2}).assert_passed()

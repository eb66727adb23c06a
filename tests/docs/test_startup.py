"""Commands import only the packages that they use, which minimises startup time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fexframe

GALLERY = Path(__file__).parents[1] / "formats/written_by/0.1.0/gallery"
STUDY = """
study = "matching"
dataset = { use = "people", subjects = 1, expressions = [], landmarks = true }

[sweep.matcher]
elastix.matcher = "elastix"
icp.matcher = "icp"
"""


def list_imported_packages(*arguments):
    """Return the top-level packages that a command and its workers import."""
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    command = [sys.executable, "-m", "fexframe", *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    lines = process.stderr.splitlines()
    import_lines = [line for line in lines if line.startswith("import time:")]
    assert process.returncode == 0, set(lines) - set(import_lines)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in import_lines}


@pytest.mark.parametrize("argument", ["--help", "plugins"])
def test_help_and_plugin_listing_import_no_numpy(argument):
    packages = list_imported_packages(argument)
    assert "typer" in packages and "numpy" not in packages


def test_gallery_list_imports_no_matplotlib():
    packages = list_imported_packages("gallery", "list", "-g", GALLERY)
    assert "numpy" in packages and "matplotlib" not in packages


def test_cached_study_imports_neither_itk_nor_open3d(tmp_path, monkeypatch):
    """`tps` fills the cache; the command then loads the real matchers, which require both."""
    tps_matcher = fexframe.create("matcher", "tps")
    for name in ("elastix", "icp"):
        monkeypatch.setattr(type(fexframe.create("matcher", name)), "match", tps_matcher.match)
    monkeypatch.setattr(
        "fexframe.workers.runtime.map_on_workers", lambda function, tasks, _: map(function, tasks)
    )
    monkeypatch.setenv("FEXFRAME_CACHE", str(tmp_path / "cache"))
    (study := tmp_path / "study.toml").write_text(STUDY)
    assert not fexframe.run(study, tmp_path / "first").failures
    packages = list_imported_packages("run", study, "-o", tmp_path / "second")
    assert "numpy" in packages and not {"itk", "open3d"} & packages

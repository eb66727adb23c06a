"""Cache keys and workers when a plugin is edited while the program runs, as in a notebook."""

import subprocess
import sys

import pytest

PLUGIN_SOURCE = """
import attrs
import helper

@attrs.frozen
class Plugin:
    def locate(self, mesh):
        return helper.VALUE
"""
LOAD_STATEMENTS = {
    "imported": "from plugin import Plugin\n",
    "named": "Plugin = type(fexframe.create('landmarker', 'plugin.py:Plugin'))\n",
    "notebook": PLUGIN_SOURCE,
}
IMPORTS = """
import importlib, pathlib, fexframe
from fexframe.cache import make_cache_key
from fexframe.cache.code_digests import clear_source_digests
"""
PRINT_KEY = "print(make_cache_key('stage', Plugin()))\n"
RUN_ON_WORKER = "print(*fexframe.Runtime(2).map(Plugin().locate, [None]))\n"
EDIT_HELPER = "pathlib.Path('helper.py').write_text('VALUE = 22')\n"
CLEAR_DIGESTS = "clear_source_digests()\n"


@pytest.fixture
def run_program(tmp_path):
    """Return a function that runs statements in a new interpreter and returns its output lines."""
    (tmp_path / "plugin.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "helper.py").write_text("VALUE = 1")

    def run_python(*steps):
        text = "".join([IMPORTS, *steps])
        process = subprocess.run(
            [sys.executable, "-B", "-"], input=text, cwd=tmp_path, capture_output=True, text=True
        )
        return process.stdout.splitlines() + process.stderr.splitlines()[-1:]

    return run_python


@pytest.mark.parametrize("load_method", ["imported", "named"])
def test_stale_module_does_not_get_persistent_key_of_edited_source(run_program, load_method):
    load = LOAD_STATEMENTS[load_method]
    original_output = run_program(load, PRINT_KEY)
    assert run_program(load, PRINT_KEY) == original_output
    keys = {
        *original_output,
        *run_program(load, EDIT_HELPER, load, PRINT_KEY),
        *run_program(load, PRINT_KEY),
    }
    assert [len(key) for key in keys] == [64] * 3


@pytest.mark.parametrize("load_method", LOAD_STATEMENTS)
def test_edit_between_calls_changes_key_and_restarts_workers(run_program, load_method):
    reload = "importlib.reload(importlib.import_module('helper'))\n"
    call = CLEAR_DIGESTS + PRINT_KEY + RUN_ON_WORKER
    lines = run_program(LOAD_STATEMENTS[load_method], call, call, EDIT_HELPER, reload, call)
    assert lines[1::2] == ["1", "1", "22"]
    assert lines[0] == lines[2] != lines[4]


@pytest.mark.parametrize("load_method", LOAD_STATEMENTS)
def test_worker_rejects_source_edited_after_key(run_program, load_method):
    assert (
        "'helper' was edited during the run"
        in run_program(LOAD_STATEMENTS[load_method], PRINT_KEY, EDIT_HELPER, RUN_ON_WORKER)[-1]
    )


def test_notebook_class_key_includes_referenced_globals(run_program):
    cell = "LEVEL = 1\n" + PLUGIN_SOURCE.replace("helper.VALUE", "LEVEL")
    first, second = run_program(cell, PRINT_KEY, "LEVEL = 2\n", CLEAR_DIGESTS, PRINT_KEY)
    assert first != second and len(second) == 64


@pytest.mark.parametrize("call", ["find_landmarks([])", "dry_run({})"])
def test_public_functions_refresh_source_digests(run_program, call):
    call = f"import contextlib\nwith contextlib.suppress(fexframe.FexframeError): fexframe.{call}\n"
    first, second = run_program(
        LOAD_STATEMENTS["imported"], PRINT_KEY, EDIT_HELPER, call, PRINT_KEY
    )
    assert first != second and len(second) == 64

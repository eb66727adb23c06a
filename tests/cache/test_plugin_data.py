"""A plugin's data files and extension modules are part of its cache key."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

import fexframe
from fexframe.cache import Cache

PLUGIN = """
from pathlib import Path
import attrs
{imports}
HERE = Path(__file__).parent

@attrs.frozen
class Reader:
    table: str = "unused"

    def clean(self, mesh):
        return {expression}
"""
PROGRAM = """
import fexframe
from fexframe.cache import make_cache_key
{load}
print(make_cache_key("stage", component))
"""
FROM_FILE = "component = fexframe.create('preprocessor', 'plugin/reader.py:Reader', table={!r})"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def compute_key(directory, load):
    command = [sys.executable, "-B", "-c", PROGRAM.format(load=load)]
    return subprocess.check_output(command, cwd=directory, text=True)


@pytest.mark.parametrize(
    ("expression", "data_file", "option"),
    [
        ("(HERE / 'weights.txt').read_text()", "plugin/weights.txt", "unused"),
        ("open('weights.txt').read()", "weights.txt", "unused"),
        ("(HERE / 'data' / mesh.name).read_text()", "plugin/data/first", "unused"),
        ("(HERE / f'{mesh.name}.txt').read_text()", "plugin/first.txt", "unused"),
        ("open(self.table).read()", "tables/weights.txt", "tables/weights.txt"),
        ("(HERE / self.table).read_text()", "plugin/weights.txt", "weights.txt"),
    ],
)
def test_key_depends_on_data_file_of_single_file_plugin(tmp_path, expression, data_file, option):
    source = PLUGIN.format(imports="", expression=expression)
    write_files(tmp_path, {"plugin/reader.py": source, data_file: "1"})
    load = FROM_FILE.format(option)
    original_key = compute_key(tmp_path, load)
    write_files(tmp_path, {"plugin/results.csv": "unrelated", data_file: "1"})
    assert compute_key(tmp_path, load) == original_key
    write_files(tmp_path, {data_file: "2"})
    assert compute_key(tmp_path, load) != original_key


@pytest.mark.parametrize("data_file", ["package/nested/weights", "helper/weights"])
def test_key_depends_on_every_file_of_package_and_its_helper(tmp_path, data_file):
    source = PLUGIN.format(imports="import helper", expression="mesh")
    write_files(tmp_path, {"package/__init__.py": source, "helper/__init__.py": "", data_file: "1"})
    load = "import package\ncomponent = package.Reader()"
    original_key = compute_key(tmp_path, load)
    assert compute_key(tmp_path, load) == original_key
    write_files(tmp_path, {data_file: "2"})
    assert compute_key(tmp_path, load) != original_key


def test_key_ignores_log_that_plugin_writes(tmp_path):
    source = PLUGIN.format(imports="LOG = 'calls.log'", expression="open(LOG, 'a').write('.')")
    write_files(tmp_path, {"plugin/reader.py": source, "calls.log": "."})
    original_key = compute_key(tmp_path, FROM_FILE.format("unused"))
    write_files(tmp_path, {"calls.log": ".."})
    assert compute_key(tmp_path, FROM_FILE.format("unused")) == original_key


def test_plugin_may_import_uninstalled_extension_module(tmp_path):
    extension = Path(shutil.copy(xxhash._xxhash.__file__, tmp_path))
    source = PLUGIN.format(imports="import _xxhash", expression="_xxhash.XXHASH_VERSION")
    write_files(tmp_path, {"plugin/reader.py": source})
    run_on_worker = "\nprint(*fexframe.Runtime(2).map(component.clean, [None]))"
    load = FROM_FILE.format("unused")
    assert compute_key(tmp_path, load + run_on_worker).startswith(xxhash.XXHASH_VERSION)
    original_key = compute_key(tmp_path, load)
    extension.write_bytes(extension.read_bytes() + b"\0")
    assert compute_key(tmp_path, load) != original_key


def test_match_completes_with_unwritable_cache(project, expected_match_files, caplog):
    (project.root / "file").touch()
    project.match_scans(runtime=fexframe.Runtime(1, Cache(project.root / "file/cache")))
    assert project.read_files() == expected_match_files
    assert "cannot write the cache" in caplog.text

"""Matching keys depend only on the code that matching can run."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from fexframe.cache import code_digests

ROOT = Path(__file__).parents[2]
PRINT_KEYS = """
from fexframe.cache import make_cache_key, make_matching_key
print(make_matching_key("stage"), make_cache_key("stage"))
"""


def test_matching_key_ignores_cli_and_studies_but_not_matchers(tmp_path):
    for package in (ROOT / "fexframe", ROOT / "plugins/fexframe_plugins"):
        shutil.copytree(
            package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__")
        )

    def compute_keys():
        return subprocess.check_output([sys.executable, "-Bc", PRINT_KEYS], cwd=tmp_path).split()

    keys = compute_keys()
    for path, expected_changes in {
        "fexframe/cli/matching.py": [False, False],
        "fexframe/studies/base.py": [False, True],
        "fexframe_plugins/studies/matching/study.py": [False, True],
        "fexframe_plugins/matchers/__init__.py": [True, True],
    }.items():
        (tmp_path / path).write_bytes((tmp_path / path).read_bytes() + b"# edited\n")
        previous_keys, keys = keys, compute_keys()
        assert [
            old != new for old, new in zip(previous_keys, keys, strict=True)
        ] == expected_changes, path


def test_excluded_packages_are_the_layers_above_matching():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    (layers,) = (item["layers"] for item in contracts if item.get("containers") == ["fexframe"])
    upper_layers = layers[: layers.index("matching")]
    expected = {f"fexframe.{name}" for layer in upper_layers for name in layer.split(" | ")}
    excluded = code_digests._EXCLUDED_FROM_ALL_KEYS | code_digests._EXCLUDED_FROM_MATCHING_KEYS
    assert {name for name in excluded if name.startswith("fexframe.")} == expected

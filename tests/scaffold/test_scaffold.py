import subprocess
import sys

import pytest

from fexframe.kinds import KINDS
from fexframe.scaffold import new_plugin


@pytest.fixture(scope="module")
def package_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    for kind in KINDS:
        new_plugin(kind, f"my-{kind}", directory / kind)
    return directory


@pytest.fixture(scope="module")
def site_directory(package_directory, install_packages):
    return install_packages(*package_directory.iterdir())


def test_generated_packages_install_and_pass_their_tests(
    package_directory, site_directory, discover_plugins
):
    discover_plugins(site_directory)
    command = [sys.executable, "-m", "pytest", "-W", "error::UserWarning"]
    process = subprocess.run(command, cwd=package_directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert f" {len(KINDS)} passed" in process.stdout


def test_installed_plugin_is_listed_with_its_distribution(
    site_directory, discover_plugins, run_cli
):
    discover_plugins(site_directory)
    rows = [line.split()[:3] for line in run_cli("plugins")[1].splitlines()]
    assert all([kind, f"my-{kind}", f"fexframe-my-{kind}"] in rows for kind in KINDS)


def test_new_plugin_refuses_to_overwrite(tmp_path, run_cli):
    (tmp_path / "README.md").write_text("user data")
    status, _, errors = run_cli("plugins", "new", "matcher", "custom", "-o", tmp_path)
    assert status == 2
    assert "README.md exists" in errors
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("README.md", "user data")
    ]
    assert run_cli("plugins", "new", "matcher", "custom", "-o", tmp_path / "new")[0] == 0
    assert (tmp_path / "new/custom/matcher.py").is_file()


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("macher", "custom", "did you mean 'matcher'?"),
        ("matcher", "icp", "fexframe already declares"),
        ("matcher", "random", "is a Python keyword or module"),
        ("matcher", "class", "is a Python keyword or module"),
        ("matcher", "../up", "name must be a letter"),
        ("matcher", "3d", "name must be a letter"),
    ],
)
def test_new_plugin_rejects_invalid_names(tmp_path, run_cli, kind, name, message):
    status, _, errors = run_cli("plugins", "new", kind, name, "-o", tmp_path / "out")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in errors

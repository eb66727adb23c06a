import subprocess
import sys

import pytest

from fexframe.components.factory import create
from fexframe.components.reference import get_description, list_components, list_options
from fexframe.errors import ConfigError, PluginError
from fexframe.kinds import KINDS

HOOK_TEMPLATE = """
from fexframe import Component, hookimpl
{decorator}
def {hook}():
    return [{component}]
"""


def format_hook(
    hook="fexframe_matchers", component="Component('x', '', 'a:B')", decorator="@hookimpl"
):
    return HOOK_TEMPLATE.format(hook=hook, component=component, decorator=decorator)


@pytest.fixture
def install_plugin(tmp_path, discover_plugins):
    def write_distribution(source, entry_points=("one",)):
        (tmp_path / "acme.py").write_text(source)
        metadata_directory = tmp_path / "acme_faces-1.0.dist-info"
        metadata_directory.mkdir()
        (metadata_directory / "METADATA").write_text("Name: acme-faces\nVersion: 1.0\n")
        lines = "".join(f"{entry_point} = acme\n" for entry_point in entry_points)
        (metadata_directory / "entry_points.txt").write_text(f"[fexframe]\n{lines}")
        discover_plugins(tmp_path)

    yield write_distribution
    sys.modules.pop("acme", None)


def test_plugins_lists_every_kind_with_owner_and_summary(run_cli):
    status, text, _ = run_cli("plugins")
    rows = [line.split(maxsplit=3) for line in text.splitlines()]
    assert status == 0
    assert rows[0] == ["kind", "name", "owner", "summary"]
    assert {row[0] for row in rows[1:]} == set(KINDS)
    assert ["matcher", "icp", "fexframe"] in [row[:3] for row in rows if len(row) == 4]
    assert run_cli("plugins", "list") == (0, text, "")


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [("list matcher", "matcher"), ("list studies", "study"), ("matchers", "matcher")],
)
def test_plugins_list_filters_by_kind(run_cli, arguments, kind):
    status, text, _ = run_cli("plugins", *arguments.split())
    assert status == 0
    assert {line.split()[0] for line in text.splitlines()[1:]} == {kind}


def test_plugins_list_rejects_unknown_kind(run_cli):
    status, _, errors = run_cli("plugins", "list", "macher")
    assert status == 2
    assert "did you mean 'matcher'?" in errors


def test_plugins_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "fexframe", "plugins"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pluggy" in imported_modules
    assert not imported_modules & {
        "numpy",
        "scipy",
        "numba",
        "cv2",
        "itk",
        "open3d",
        "sklearn",
        "pydantic",
    }


def test_show_prints_option_type_default_and_description(run_cli):
    text = run_cli("plugins", "elastix")[1]
    assert "size: an integer  [1024]\n      " in text
    assert 'geometry: any renderer  [{ use = "curvature" }]' in text
    assert "expression.photometry: a number  [4.0]" in text
    assert "path: a path  [required]" in run_cli("plugins", "show", "dataset/scans")[1]


def test_show_rejects_unknown_and_ambiguous_names(run_cli):
    assert "use classifier/lda or decomposer/lda" in run_cli("plugins", "lda")[2]
    assert run_cli("plugins", "decomposer/lda")[0] == 0
    status, _, text = run_cli("plugins", "check", "elastics")
    assert status == 2
    assert "did you mean 'elastix'?" in text


def test_bundled_components_and_options_are_documented():
    classes = [entry.load() for entry in list_components() if entry.owner == "fexframe"]
    assert all(map(get_description, classes))
    assert [
        (cls.__name__, option.key)
        for cls in classes
        for option in list_options(cls)
        if not option.doc
    ] == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("raise SystemExit('no licence')", "no licence"),
        (format_hook(hook="fexframe_matcher"), "did you mean 'fexframe_matchers'?"),
        (format_hook(decorator=""), "is @fexframe.hookimpl missing?"),
        (format_hook(component="'a:B'"), "lists of fexframe.Component"),
    ],
)
def test_load_failure_is_reported_and_isolated(install_plugin, run_cli, source, message):
    install_plugin(source)
    status, _, text = run_cli("plugins")
    assert status == 0
    assert "of acme-faces failed to load" in text
    assert message in text
    assert create("matcher", "icp", iterations=1).iterations == 1
    with pytest.raises(ConfigError, match="acme-faces"):
        create("matcher", "x")


def test_name_conflict_names_both_owners_and_is_isolated(install_plugin, run_cli):
    install_plugin(format_hook(component="Component('icp', '', 'a:B')"))
    assert "matcher 'icp' is declared by both acme-faces and fexframe" in run_cli("plugins")[2]
    with pytest.raises(PluginError, match="acme-faces and fexframe"):
        create("matcher", "icp")
    assert create("matcher", "tps", passes=1).passes == 1


def test_duplicate_entry_point_is_listed_once_and_imported_lazily(install_plugin, run_cli):
    install_plugin(format_hook(), entry_points=("one", "two"))
    text = "".join(run_cli("plugins")[1:])
    assert text.count("acme-faces") == 1
    with pytest.raises(PluginError, match="matcher 'x' of acme-faces failed to import"):
        create("matcher", "x")


def test_show_infers_study_despite_measure_method(run_cli, tmp_path):
    source = "import fexframe\nclass Fit(fexframe.BaseStudy):\n    def measure(self): ..."
    (tmp_path / "fit.py").write_text(source)
    status, text, _ = run_cli("plugins", "show", f"{tmp_path / 'fit.py'}:Fit")
    assert (status, text.split()[0]) == (0, "study")

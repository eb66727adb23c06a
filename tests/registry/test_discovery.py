import os
from pathlib import Path

import attrs
import pytest

from fexframe.cache import make_cache_key
from fexframe.components.factory import create
from fexframe.components.options import clone_unfitted, unstructure_options
from fexframe.components.structuring import structure_options
from fexframe.errors import ConfigError, PluginError
from fexframe.kinds import Preprocessor
from fexframe.registry.discovery import get_registry, load_class, register

SOURCE = """
from __future__ import annotations
from pathlib import Path
from typing import TYPE_CHECKING
import attrs
if TYPE_CHECKING:
    from fexframe.data import Array

@attrs.define
class Custom:
    table: Path | None = None
    weights: Array = attrs.field(init=False)

    def clean(self, mesh):
        return 1
"""


@pytest.fixture
def plugin_path(tmp_path):
    (tmp_path / "custom.py").write_text(SOURCE)
    return tmp_path / "custom.py"


def define_preprocessor(result):
    @attrs.frozen
    class NotebookClass:
        def clean(self, mesh):
            return result

    return NotebookClass


def test_unknown_name_suggests_closest_match(plugin_path):
    with pytest.raises(ConfigError, match="did you mean 'procrustes'"):
        create("aligner", "procrustus")
    with pytest.raises(ConfigError, match="did you mean 'Custom'"):
        create("preprocessor", f"{plugin_path}:custom")
    with pytest.raises(ConfigError, match="did you mean 'matcher'"):
        register("matchers", "custom", define_preprocessor(1))


def test_plugin_file_accepts_postponed_annotations(plugin_path):
    component = create("preprocessor", f"{plugin_path}:Custom", table="t.csv")
    assert component.table == Path("t.csv").absolute()
    assert unstructure_options(component)["use"] == f"{plugin_path}:Custom"


def test_edit_with_same_size_and_mtime_changes_code_and_key(plugin_path):
    original_component, mtime_ns = (
        create("preprocessor", f"{plugin_path}:Custom"),
        plugin_path.stat().st_mtime_ns,
    )
    key = make_cache_key("stage", original_component)
    plugin_path.write_text(SOURCE.replace("return 1", "return 2"))
    os.utime(plugin_path, ns=(mtime_ns, mtime_ns))
    edited_component = create("preprocessor", f"{plugin_path}:Custom")
    assert (original_component.clean(None), edited_component.clean(None)) == (1, 2)
    assert (
        make_cache_key("stage", original_component)
        == key
        != make_cache_key("stage", edited_component)
    )


def test_edit_to_sibling_module_changes_key(plugin_path):
    plugin_path.write_text(f"{SOURCE}\ndef import_helper():\n    import helper\n")
    keys = set()
    for text in ("size = 1", "size = 2"):
        plugin_path.with_name("helper.py").write_text(text)
        keys.add(make_cache_key("stage", create("preprocessor", f"{plugin_path}:Custom")))
    assert len(keys) == 2


def test_moved_file_keeps_key_and_reports_new_path(plugin_path):
    key = make_cache_key("stage", create("preprocessor", f"{plugin_path}:Custom"))
    moved_path = plugin_path.rename(plugin_path.with_name("moved.py"))
    component = create("preprocessor", f"{moved_path}:Custom")
    assert (make_cache_key("stage", component), unstructure_options(component)["use"]) == (
        key,
        f"{moved_path}:Custom",
    )


def test_invalid_plugin_file_is_named(plugin_path):
    with pytest.raises(PluginError, match=r"is not a matcher: it has no method match\(\)"):
        create("matcher", f"{plugin_path}:Custom")
    plugin_path.write_text("def (")
    with pytest.raises(PluginError, match=r"custom\.py failed to import: SyntaxError"):
        create("preprocessor", f"{plugin_path}:Custom")
    with pytest.raises(ConfigError, match="does not exist"):
        create("preprocessor", "absent.py:Custom")


def test_register_replaces_class_and_key():
    keys = set()
    for result in (1, 2):
        register("preprocessor", "notebook", define_preprocessor(result))
        assert create("preprocessor", "notebook").clean(None) == result
        keys.add(make_cache_key("stage", create("preprocessor", "notebook")))
    assert len(keys) == 2


def test_register_rejects_installed_name_unless_same_class():
    with pytest.raises(PluginError, match="both fexframe and this program"):
        register("preprocessor", "crop", define_preprocessor(1))
    register("preprocessor", "crop", load_class("preprocessor", "crop"))
    assert get_registry().diagnostics == []


def test_class_and_instance_are_not_interchangeable():
    with pytest.raises(PluginError, match="requires `cls` to be a class"):
        register("preprocessor", "notebook", define_preprocessor(1)())
    with pytest.raises(ConfigError, match=r"pass NotebookClass\(\)"):
        structure_options(define_preprocessor(1), Preprocessor, "preprocessor")


def test_descriptor_requires_needs():
    register("descriptor", "aligns", load_class("aligner", "procrustes"))
    with pytest.raises(PluginError, match="'aligns' is not a descriptor: its `needs`"):
        create("descriptor", "aligns")


def test_clone_unfitted_keeps_arguments_of_plain_class():
    class Plain:
        def __init__(self, size=1):
            self.size = size

        def clean(self, mesh):
            return mesh

    assert clone_unfitted(Plain(5)).size == 5

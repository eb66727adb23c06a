import importlib.util

import pytest

from fexframe import PluginError
from fexframe.geometry.open3d import import_open3d


def test_import_open3d_names_required_python_version(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(PluginError, match=r"install fexframe on Python 3\.14"):
        import_open3d.__wrapped__()

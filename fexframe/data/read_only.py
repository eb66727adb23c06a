"""Read-only views, so that components can share a value without modifying it."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from fexframe.data.template import Template


def make_read_only(value: Any) -> Any:
    """Return `value` with every nested array replaced by a read-only view."""
    if isinstance(value, np.ndarray):
        if not value.flags.writeable:
            return value
        view = value.view()
        view.flags.writeable = False
        return view
    if isinstance(value, Mapping):
        return {key: make_read_only(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(make_read_only, value))
    if isinstance(value, Template):
        return _make_template_read_only(value)
    return _make_fields_read_only(value) if attrs.has(type(value)) else value


def _make_fields_read_only(value: Any) -> Any:
    return attrs.evolve(value, **make_read_only(attrs.asdict(value, recurse=False)))


_make_template_read_only = functools.lru_cache(maxsize=4)(_make_fields_read_only)

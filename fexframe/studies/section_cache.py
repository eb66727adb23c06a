"""Caches report blocks, so that a repeated run renders no chart."""

from collections.abc import Callable
from typing import Any

import attrs

from fexframe.cache import Cache
from fexframe.report.page import ImageGrid, Number, ReportImage, Section, Table

_BLOCK_TYPES = {cls.__name__: cls for cls in (Number, ReportImage, Section, Table, ImageGrid)}


def get_or_render[Output](cache: Cache, key: str, render: Callable[[], Output]) -> Output:
    """Return the blocks at `key` in `cache`, or else those of `render()`. Tuples become lists."""
    output: Output = _deserialise_block(
        cache.get_or_compute(key, lambda: _serialise_block(render()))
    )
    return output


def _serialise_block(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_serialise_block, value))
    if attrs.has(type(value)):
        return {type(value).__name__: _serialise_block(attrs.astuple(value, recurse=False))}
    return value


def _deserialise_block(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_deserialise_block, value))
    if isinstance(value, dict):
        ((name, fields),) = value.items()
        return _BLOCK_TYPES[name](*_deserialise_block(fields))
    return value

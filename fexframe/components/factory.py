"""Creates components by name."""

import functools
from typing import Any

import attrs

from fexframe.components.structuring import structure_options
from fexframe.kinds import KINDS


def create(kind: str, use: str, /, **options: object) -> Any:
    """Return the component of `kind` named `use`, with `options` validated as in a config.

    For example, `create("decomposer", "pca", components=13)`.
    """
    return structure_options({"use": use, **options}, KINDS[kind], kind)


def slot(kind: str, use: str, /, **options: object) -> Any:
    """Return an attrs field for a component of `kind`, which defaults to `use` with `options`."""
    default = functools.partial(create, kind, use, **options)
    return attrs.field(factory=default, metadata={"default": {"use": use, **options}})

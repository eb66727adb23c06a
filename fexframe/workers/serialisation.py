"""Pickles tasks and results for other processes. These pickles are never stored."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import attrs
import cloudpickle

from fexframe.cache.code_digests import get_expected_digests


def serialise_value(value: object) -> bytes:
    """Return the pickle of `value`. Classes that a worker cannot import are pickled by value."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def serialise_work(work: Callable[[], object]) -> bytes:
    """Return a pickled pair: the module digests that `work` requires, and its own pickle."""
    pickler = _Pickler(buffer := io.BytesIO())
    pickler.dump(work)
    return pickle.dumps((get_expected_digests(pickler.classes), buffer.getvalue()))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer)
        self.classes: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        """Reduce `value`, which may be an unfitted component whose unset slots attrs rejects."""
        cls: Any = type(value)
        self.classes.update(cls.__mro__)
        if attrs.has(cls) and "__slots__" in vars(cls):
            names = [field.name for field in attrs.fields(cls)]
            set_fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
            if len(set_fields) < len(names):
                return _restore_instance, (cls, set_fields)
        return super().reducer_override(value)


def _restore_instance(cls: type, fields: dict[str, object]) -> object:
    instance: object = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance

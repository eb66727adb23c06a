"""The checks that all kinds share. Each method named `check_*` is a check."""

import abc
import copy
import functools
import pickle
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from fexframe.cache import make_cache_key
from fexframe.components.options import clone_unfitted, get_option_fields, unstructure_options
from fexframe.components.validation import ContractViolation
from fexframe.config import DEFAULT_VARIANT, format_resolved_config
from fexframe.data import Array
from fexframe.digests import digest
from fexframe.geometry.surface import lengths
from fexframe.workers.serialisation import serialise_value


class CheckSkipped(Exception):
    """The check is not applicable."""


def expect(condition: object, message: str) -> None:
    """Fail the check with `message` unless `condition` is true."""
    if not condition:
        raise ContractViolation(message)


def expect_type(value: object, expected_type: type, label: str) -> None:
    """Fail the check unless `value`, named `label`, is an `expected_type`."""
    message = f"{label} must be of type {expected_type.__name__}, not {type(value).__name__}"
    expect(isinstance(value, expected_type), message)


def expect_near(points: Array, expected: Array, tolerance_mm: float, context: str) -> None:
    """Fail in `context` if the mean distance from `points` to `expected` exceeds `tolerance_mm`."""
    error_mm = lengths((points - expected).reshape(-1, 3)).mean()
    message = f"{context}, the mean error is {error_mm:.3g} mm; the maximum is {tolerance_mm}"
    expect(error_mm <= tolerance_mm, message)


def expect_close(values: Array, expected: Array, tolerance: float, context: str) -> None:
    """Fail in `context` if the relative error of `values` from `expected` exceeds `tolerance`."""
    message = f"{context}, the shape must be {np.shape(expected)}, not {np.shape(values)}"
    expect(np.shape(values) == np.shape(expected), message)
    error = np.abs(values - expected.astype(float)).mean() / max(np.abs(expected).mean(), 1e-30)
    message = f"{context}, the result changes by {error:.2%}; the maximum is {tolerance:.2%}"
    expect(error <= tolerance, message)


class Contract(abc.ABC):
    """One component, its test inputs and its result."""

    def __init__(self, kind: str, component: Any) -> None:
        self.kind, self.component = kind, component

    @abc.abstractmethod
    def build_inputs(self) -> tuple[Any, ...]:
        """Return the arguments of `call_component` that follow the component."""

    @abc.abstractmethod
    def call_component(self, component: Any, *inputs: Any) -> Any:
        """Return the result of `component` on `inputs`, called as a study calls it."""

    def run_on_copies(self, *inputs: Any) -> Any:
        """Return the result of an unfitted clone on deep copies of `inputs`."""
        return self.call_component(clone_unfitted(self.component), *copy.deepcopy(inputs))

    @functools.cached_property
    def _first_run(self) -> tuple[Any, tuple[Any, ...], Any]:
        component, inputs = clone_unfitted(self.component), copy.deepcopy(self.build_inputs())
        return component, inputs, self.call_component(component, *inputs)

    @property
    def fitted_component(self) -> Any:
        """The component that produced `result`."""
        return self._first_run[0]

    @property
    def result(self) -> Any:
        return self._first_run[2]

    def get_worker_payload(self) -> object:
        """Return the object that a study sends to its workers."""
        return clone_unfitted(self.component)

    def get_comparable_result(self, result: Any) -> object:
        """Return the part of `result` that must be deterministic."""
        return result

    @abc.abstractmethod
    def check_returns(self) -> None: ...

    def check_deterministic(self) -> None:
        """A second run gives exactly the same result."""
        first, second = map(
            self.get_comparable_result, (self.result, self.run_on_copies(*self.build_inputs()))
        )
        expect(
            _hash_value(first) == _hash_value(second),
            "two runs differ; seed all random number generators",
        )

    def check_options(self) -> None:
        """The options can be saved in a config and hashed, and a call does not change them."""
        format_resolved_config(self.kind, {DEFAULT_VARIANT: self.component})
        make_cache_key(self.kind, self.component)
        is_unchanged = unstructure_options(self.fitted_component) == unstructure_options(
            self.component
        )
        expect(is_unchanged, "the call changed an option; store fitted state in init=False fields")

    def check_workers(self) -> None:
        """The component can be pickled for a worker process."""
        pickle.loads(serialise_value(self.get_worker_payload()))


class MethodContract(Contract):
    """The contract of a kind whose methods take data as arguments."""

    def check_inputs_unchanged(self) -> None:
        """A call does not modify its arguments."""
        is_unchanged = _hash_value(self._first_run[1]) == _hash_value(self.build_inputs())
        expect(is_unchanged, "the call modified its shared arguments; modify a copy")


def _hash_value(value: object) -> str:
    return digest(_convert_to_lists(value))


def _convert_to_lists(value: Any) -> object:
    if attrs.has(type(value)):
        return [
            _convert_to_lists(getattr(value, field.name))
            for field in get_option_fields(type(value))
        ]
    if isinstance(value, Mapping):
        return [_convert_to_lists(item) for item in value.values()]
    return [_convert_to_lists(item) for item in value] if isinstance(value, list | tuple) else value

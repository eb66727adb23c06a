"""Lazy numba compilation that preserves a function's static type."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a kernel that numba compiles on its first call and caches on disk.

    A kernel may call other kernels. Array indices are not bounds-checked.
    """
    return cast(Function, functools.update_wrapper(_LazyDispatcher(function), function))


class _LazyDispatcher:
    """A proxy for numba's dispatcher. It defers the slow import of numba to the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def dispatcher(self) -> Any:
        dispatcher = _import_numba().njit(nogil=True, error_model="numpy")(self._function)
        with contextlib.suppress(RuntimeError):  # no cache directory is writable
            dispatcher.enable_caching()
        return dispatcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.dispatcher(*args, **kwargs)

    def __reduce__(self) -> Any:
        return self.dispatcher.__reduce__()


@functools.cache
def _import_numba() -> Any:
    """Import numba, and register the proxy's type so that one kernel can call another."""
    import numba.extending

    typeof_impl = numba.extending.typeof_impl
    typeof_impl.register(
        _LazyDispatcher, lambda proxy, context: typeof_impl(proxy.dispatcher, context)
    )
    return numba

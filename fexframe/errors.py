"""Exception types and message formatting."""

import difflib
from collections.abc import Iterable
from typing import Self

import attrs

__all__ = [
    "ConfigError",
    "Failure",
    "FexframeError",
    "MultilineError",
    "PluginError",
    "RunError",
    "ScanError",
    "format_error",
    "format_suggestion",
]


class FexframeError(Exception):
    """An error that the user can correct. The command line prints it without a traceback."""


class MultilineError(FexframeError):
    """An error whose line breaks the command line preserves."""


class ConfigError(FexframeError):
    """A study file, override or option is invalid."""


class PluginError(FexframeError):
    """A plugin failed to load, or violated its contract."""


class RunError(FexframeError):
    """A disk or cluster failure that stops the whole run."""


class ScanError(FexframeError):
    """One scan is unusable. A batch records the reason and continues."""


def format_suggestion(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return a message suffix with the closest of `valid_names` to `unknown_name`, or all."""
    names = sorted(valid_names)
    if close_matches := difflib.get_close_matches(unknown_name, names, n=1):
        return f"did you mean '{close_matches[0]}'?"
    return f"choose from: {', '.join(names)}" if names else "none is available"


def format_error(error: BaseException) -> str:
    """Return `error` as one line, prefixed by its type unless it is a `FexframeError`."""
    message = " ".join(str(error).split())
    return message if isinstance(error, FexframeError) else f"{type(error).__name__}: {message}"


@attrs.frozen(eq=False)
class Failure:
    """The result of a scan, task or variant that failed while the others continued.

    Attributes:
        reason: The cause, as one line.
        error_type: The class of the error, or `PluginError` for an unexpected error.
    """

    reason: str
    error_type: type[FexframeError] = attrs.field(default=PluginError, kw_only=True)

    @classmethod
    def from_error(cls, error: Exception, **fields: object) -> Self:
        """Return the failure for `error`, which may itself not pickle, with further `fields`."""
        error_type = type(error) if isinstance(error, FexframeError) else PluginError
        return cls(format_error(error), error_type=error_type, **fields)

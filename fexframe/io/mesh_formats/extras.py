"""Imports the libraries that only an optional extra installs."""

from importlib import import_module
from typing import Any

from fexframe.errors import ScanError


def import_extra(module_name: str, extra_name: str) -> Any:
    """Return the module, or raise a `ScanError` with the command that installs the extra."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise ScanError(
            f"reading {extra_name.upper()} needs the extra '{extra_name}' ({error}); install it "
            f"with: pip install 'fexframe[{extra_name}]'"
        ) from error

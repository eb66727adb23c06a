"""Imports Open3D, whose shared-library dependencies are often missing on servers."""

import ctypes
import functools
import importlib.util
import platform
import sys
from typing import Any

from fexframe.errors import PluginError, format_error


@functools.cache
def import_open3d() -> Any:
    """Return the `open3d` module, or raise a `PluginError` that names what to install."""
    if importlib.util.find_spec("open3d") is None:
        raise PluginError(
            "Open3D is not installed; it has builds for Python 3.14 but not 3.15, so install "
            f"fexframe on Python 3.14 (this is {platform.python_version()})"
        )
    try:
        if sys.platform == "linux":
            import libusb_package

            # Open3D links to libusb for depth cameras; the wheel's copy replaces a system package.
            if library_path := libusb_package.get_library_path():
                ctypes.CDLL(str(library_path), ctypes.RTLD_GLOBAL)
        import open3d
    except (ImportError, OSError) as error:
        raise PluginError(
            f"Open3D cannot be loaded ({format_error(error)}); on Linux it needs the system's "
            "OpenGL libraries, such as Debian's libgl1 and libegl1"
        ) from error
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    return open3d

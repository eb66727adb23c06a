"""The versions of the installed libraries that results depend on."""

import functools
import sys
from collections.abc import Iterable, Mapping

import importlib_metadata

# Keyed by import name, because `packages_distributions` takes half a second.
_NUMERICAL_DISTRIBUTIONS = {
    "cv2": ["opencv-contrib-python-headless"],
    "igl": ["libigl"],
    "itk": ["itk-elastix"],
    "numba": ["numba"],
    "numpy": ["numpy"],
    "open3d": ["open3d", "open3d-cpu"],
    "PIL": ["pillow"],
    "scipy": ["scipy"],
    "sklearn": ["scikit-learn"],
}
_INFRASTRUCTURE_MODULES = {
    "attr",
    "attrs",
    "fexframe",
    "fexframe_plugins",
    "libusb_package",
    "threadpoolctl",
}


@functools.cache
def get_library_versions() -> Mapping[str, str]:
    """Return the versions of fexframe's numerical libraries, by distribution."""
    return get_installed_versions(
        name for names in _NUMERICAL_DISTRIBUTIONS.values() for name in names
    )


def get_installed_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each installed distribution in `names`."""
    candidates = ((name, importlib_metadata.distributions(name=name)) for name in sorted(names))
    return {name: distribution.version for name, matches in candidates for distribution in matches}


def is_external_dependency(module: str) -> bool:
    """Return whether `module` is outside the standard library and the dependencies of fexframe."""
    return not (
        module in _NUMERICAL_DISTRIBUTIONS
        or module in _INFRASTRUCTURE_MODULES
        or module in sys.stdlib_module_names
    )


def get_external_versions(modules: Iterable[str]) -> dict[str, str]:
    """Return the versions of the distributions that provide the top-level `modules`."""
    return get_installed_versions(
        {owner for name in modules for owner in _get_distributions_by_module().get(name, ())}
    )


_get_distributions_by_module = functools.cache(importlib_metadata.packages_distributions)

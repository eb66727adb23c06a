"""The hooks through which plugins declare components, without importing their classes."""

from collections.abc import Iterable

import attrs
import pluggy

PROJECT = "fexframe"

hookimpl = pluggy.HookimplMarker(PROJECT)
"""The decorator that marks a plugin package's hook functions, such as `fexframe_descriptors`."""
_hookspec = pluggy.HookspecMarker(PROJECT)


@attrs.frozen
class Component:
    """The declaration of one component.

    Attributes:
        name: The value of `use` in a config; unique within its kind.
        summary: One line for `fexframe plugins`.
        target: The class, or preferably "module:Class", which is imported on first use.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    summary: str
    target: str | type


@_hookspec
def fexframe_datasets() -> Iterable[Component]:
    """Sources of scans."""
    return ()


@_hookspec
def fexframe_preprocessors() -> Iterable[Component]:
    """Mesh repair and filtering steps."""
    return ()


@_hookspec
def fexframe_landmarkers() -> Iterable[Component]:
    """Detectors of the 17 landmarks."""
    return ()


@_hookspec
def fexframe_matchers() -> Iterable[Component]:
    """Dense correspondence methods."""
    return ()


@_hookspec
def fexframe_renderers() -> Iterable[Component]:
    """Renderers of surface features."""
    return ()


@_hookspec
def fexframe_aligners() -> Iterable[Component]:
    """Shape superimposition methods."""
    return ()


@_hookspec
def fexframe_decomposers() -> Iterable[Component]:
    """Linear decomposition methods."""
    return ()


@_hookspec
def fexframe_descriptors() -> Iterable[Component]:
    """Feature extractors."""
    return ()


@_hookspec
def fexframe_classifiers() -> Iterable[Component]:
    """Classifiers of feature vectors."""
    return ()


@_hookspec
def fexframe_animators() -> Iterable[Component]:
    """Methods that apply expressions to a neutral scan."""
    return ()


@_hookspec
def fexframe_measurements() -> Iterable[Component]:
    """Distances, angles and maps of a matched face."""
    return ()


@_hookspec
def fexframe_metrics() -> Iterable[Component]:
    """Statistics of a study's trials."""
    return ()


@_hookspec
def fexframe_studies() -> Iterable[Component]:
    """Protocols that compare the variants of a config."""
    return ()

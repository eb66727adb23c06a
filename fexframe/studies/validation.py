"""Validates the class of a study before any work, and the values that its methods return."""

import annotationlib
from collections.abc import Mapping
from typing import Any

import attrs

from fexframe.components.validation import require_contract, validate_type
from fexframe.data.trials import Trials
from fexframe.errors import PluginError
from fexframe.studies.results import VariantResult

_PROTOCOL_METHODS = ("measure", "evaluate", "run_variants")


def validate_study_class(cls: Any, base_class: Any) -> None:
    """Raise `PluginError` unless `cls` is a well-formed subclass of `base_class`, `BaseStudy`."""
    name = cls.__name__
    if not issubclass(cls, base_class):
        raise PluginError(f"{name} is not a study: it must subclass fexframe.BaseStudy")
    subclasses = [base for base in cls.__mro__ if base not in base_class.__mro__]
    if not any(method in vars(base) for base in subclasses for method in _PROTOCOL_METHODS):
        raise PluginError(f"the study {name} must define measure(), evaluate() or run_variants()")
    field_names = attrs.fields_dict(cls).keys()
    constant_names = _get_annotations(base_class).keys() - attrs.fields_dict(base_class).keys()
    for key in sorted(field_names & constant_names):
        raise PluginError(f"{name}.{key} must be a class attribute; remove its type annotation")
    for base in subclasses:
        if issubclass(base, base_class) and "__attrs_attrs__" not in vars(base):
            for key, annotation in _get_annotations(base).items():
                if key not in constant_names and "ClassVar" not in annotation:
                    raise PluginError(
                        f"{base.__name__} declares the option '{key}', so it must be decorated "
                        "with @attrs.frozen(kw_only=True)"
                    )
    ranking = getattr(cls, "ranking", None)
    if not isinstance(ranking, Mapping) or any(v not in ("min", "max") for v in ranking.values()):
        raise PluginError(f'{name}.ranking must map metrics to "min" or "max", not {ranking!r}')


def validate_variant_result(study: object, result: VariantResult) -> VariantResult:
    """Return `result`, the return value of the method `evaluate` of `study`."""
    validate_type(study, result, VariantResult, "evaluate()")
    validate_type(study, result.trials, Trials, "evaluate().trials")
    require_contract(result.trials, study, "evaluate().trials must have at least 1 row, not 0")
    return result


def _get_annotations(cls: type) -> dict[str, str]:
    return annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)

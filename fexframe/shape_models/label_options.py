"""Validates the options that name expressions against the labels of a dataset.

A component receives only one fold, which may lack a rare label, so it cannot validate them itself.
It marks an option whose keys are labels with `metadata={"by_label": True}`.
"""

from collections.abc import Collection, Iterable, Iterator

from fexframe.components.options import get_option_fields
from fexframe.data import Record
from fexframe.errors import ConfigError, format_suggestion


def check_labels(
    settings: object, records: Iterable[Record], optional_labels: Collection[str] = ()
) -> list[str]:
    """Raise `ConfigError` if `settings` names a label that none of `records` has.

    Return a note for each absent label that is in `optional_labels`, which is not an error.
    """
    dataset_labels, notes = {record.expression for record in records}, []
    for key, label in _iterate_label_options(settings, ""):
        if label not in dataset_labels:
            if label not in optional_labels:
                hint = format_suggestion(label, dataset_labels)
                raise ConfigError(f"{key}: no scan has the label '{label}'; {hint}")
            notes.append(f"No scan has the label '{label}', so its settings have no effect.")
    return notes


def _iterate_label_options(value: object, key_prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the dotted config key and the label of each `by_label` entry in `value`."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _iterate_label_options(item, f"{key_prefix}[{index}]")
    for field in get_option_fields(type(value)):
        option, key = getattr(value, field.name), f"{key_prefix}.{field.alias}".lstrip(".")
        if field.metadata.get("by_label"):
            yield from ((key, label) for label in option)
        else:
            yield from _iterate_label_options(option, key)

"""The options that resolve ambiguous labels, and the error that lists their values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from fexframe.errors import MultilineError

ONE_SUBJECT_PER_FILE = "file"
ALL_PATH_PARTS = "all"
NO_EXPRESSION = "none"
UNLABELLED = "unlabelled"

_MAX_LISTED_LABELS = 4


@attrs.frozen(kw_only=True)
class LabelOptions:
    """The options of the same names in `Scans`."""

    subject_from: str = ""
    expression_from: str = ""
    blank_cells: Literal["above", "empty"] | None = None


def build_ambiguity_error(
    summary: str,
    option: str,
    interpretations: Mapping[str, Sequence[str]],
    file_names: Sequence[str],
) -> MultilineError:
    """Build the error that shows each interpretation and how to select it.

    Args:
        summary: The first sentence, without a full stop.
        option: The field of `LabelOptions` that selects an interpretation.
        interpretations: For each value of `option`, the label that each file would have.
        file_names: The files, in the order of the labels.

    Returns:
        An error with one line for each interpretation.
    """
    lines = [f"{summary}. The interpretations are:"]
    for value, labels in interpretations.items():
        files_by_label = defaultdict(list)
        for label, file_name in zip(labels, file_names, strict=True):
            files_by_label[label].append(file_name)
        examples = [
            _format_example(label, names)
            for label, names in list(files_by_label.items())[:_MAX_LISTED_LABELS]
        ]
        ellipsis = ", ..." if len(files_by_label) > _MAX_LISTED_LABELS else ""
        lines.append(
            f'  {option} = "{value}" gives {len(files_by_label)}: {", ".join(examples)}{ellipsis}'
        )
    lines.append(
        f"Choose one with --set dataset.{option}=VALUE, or in a study's [dataset] table; "
        "or give a manifest with a path, subject and expression in every row."
    )
    return MultilineError("\n".join(lines))


def _format_example(label: str, file_names: Sequence[str]) -> str:
    first_name, *other_names = file_names
    if other_names:
        return f"{label} ({first_name} and {len(other_names)} more)"
    return label if label == first_name else f"{label} ({first_name})"

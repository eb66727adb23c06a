"""Detects the subject column and the expression column of a table."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fexframe.data import NEUTRAL
from fexframe.io import COLUMNS, VISIT_COLUMNS, Row, is_blank, normalise_expression, normalise_name
from fexframe_plugins.datasets.scans.options import (
    NO_EXPRESSION,
    ONE_SUBJECT_PER_FILE,
    LabelOptions,
    build_ambiguity_error,
)
from fexframe_plugins.datasets.scans.path_tokens import get_known_expression

_SUBJECT_HEADER = re.compile(
    r"(patient|participant|person|individual|proband|volunteer|subj?)_?(id|no|nr|number|code|name)?"
)
_BOOLEANS = {"0", "1", "y", "n", "yes", "no", "true", "false"}
_DITTO_MARKS = {'"', "''", "\N{DITTO MARK}", "ditto", "same"}
# These describe a scan, and are never its subject or expression. The last row is `inspect`'s.
_KNOWN_TAGS = {
    *("group", "cohort", "sex", "gender", "age", "ethnicity", "diagnosis", "site", "scanner"),
    *(*VISIT_COLUMNS, "date", "take", "frame", "sequence", "split", "pose"),
    *("unit", "unit_assumed", "data", "database", "note", "notes", "comment", "comments"),
    *("status", "quality", "operator", "race", "side", "treatment", "severity", "grade", "score"),
    *("vertices", "triangles", "colour", "supplied_landmarks", "problem"),
}
_COVARIATE_WORDS = {"age", "sex", "gender", "height", "weight", "bmi", "date", "year"}
_FRACTION = re.compile(r"-?\d*[.,]\d+")


def detect_label_columns(rows: Sequence[Row], options: LabelOptions) -> None:
    """Give the subject and expression columns their standard names, where each is unambiguous.

    Args:
        rows: The rows of one table, which are modified.
        options: A label whose source is set here is not detected.
    """
    columns = {name: [row[name] for row in rows] for name in _list_other_columns(rows)}
    subject_columns = [
        name
        for name, values in columns.items()
        if _SUBJECT_HEADER.fullmatch(name) and not set(map(normalise_name, values)) <= _BOOLEANS
    ]
    if "subject" not in rows[0] and not options.subject_from and len(subject_columns) == 1:
        for row in rows:
            row["subject"] = row.pop(subject_columns[0])
    expression_columns = [
        name
        for name, values in columns.items()
        if name not in subject_columns and _is_expression_column(values)
    ]
    if "expression" not in rows[0] and not options.expression_from and len(expression_columns) == 1:
        for row in rows:
            row["expression"] = normalise_expression(row.pop(expression_columns[0]))


def resolve_blank_cells(rows: Sequence[Row], options: LabelOptions, key_column: str) -> None:
    """Apply `options.blank_cells` to labels that may be entered once for a block of rows.

    Args:
        rows: The rows of one table, which are modified.
        options: The interpretation to use.
        key_column: The column that names a row's scan in the error.

    Raises:
        FexframeError: There are such labels, and `options.blank_cells` is not set.
    """
    for column in ("subject", "expression"):
        if column not in rows[0]:
            continue
        values = _get_nonblank_values(rows, column, options)
        filled_values = _forward_fill(values)
        if column == "expression" and NEUTRAL not in values:
            continue  # a blank cell denotes neutral in this table
        default = "" if column == "subject" else NEUTRAL
        is_ambiguous = any(
            (value or default) != (filled or default)
            for value, filled in zip(values, filled_values, strict=True)
        )
        if column == "subject" and _lists_unknown_subjects(rows, values):
            is_ambiguous = False
        if is_ambiguous and not options.blank_cells:
            unfilled_labels = [
                value or default or row[key_column] for value, row in zip(values, rows, strict=True)
            ]
            raise build_ambiguity_error(
                f"{rows[values.index('')].location}: blank cells in the column '{column}' may "
                "repeat the cell above",
                "blank_cells",
                {
                    "above": [
                        value or fallback
                        for value, fallback in zip(filled_values, unfilled_labels, strict=True)
                    ],
                    "empty": unfilled_labels,
                },
                [row[key_column] for row in rows],
            )
        for row, value in zip(rows, values, strict=True):
            row[column] = value
        if options.blank_cells == "above":
            pattern = list(map(bool, values))
            for name in [n for n in rows[0] if [bool(row[n]) for row in rows] == pattern]:
                if name == column or name not in COLUMNS:  # a `group` entered with the subject
                    for row, value in zip(
                        rows, _forward_fill([r[name] for r in rows]), strict=True
                    ):
                        row[name] = value


def check_subject_column(
    rows: Sequence[Row], path_interpretations: Mapping[str, Sequence[str]]
) -> None:
    """Raise a `FexframeError` if `rows` have no subject column, and another column may be one.

    Args:
        rows: The rows of one manifest.
        path_interpretations: The subjects that the paths give, by value of `subject_from`.
    """
    interpretations: dict[str, Sequence[str]] = {}
    # Without varying expressions or visits, a constant column is no evidence of a single subject.
    may_be_one_subject = any(
        len({row.get(name) for row in rows}) > 1 for name in ("expression", *VISIT_COLUMNS)
    )
    for name in [] if "subject" in rows[0] else ["id", *_list_label_candidates(rows)]:
        values = _forward_fill([row.get(name, "") for row in rows])
        has_optional_ids = name == "id" and not all(row.get("id") for row in rows)
        count = len(set(map(normalise_name, values)))
        is_grouping = count < len(rows) and (count > 1 or may_be_one_subject)
        if values[0] and not has_optional_ids and is_grouping:
            interpretations[name] = values
    if interpretations:
        paths = [row["path"] for row in rows]
        raise build_ambiguity_error(
            f"{rows[0].file.name} has no column 'subject'",
            "subject_from",
            {**interpretations, **path_interpretations, ONE_SUBJECT_PER_FILE: paths},
            paths,
        )


def check_expression_column(rows: Sequence[Row], paths_name_expressions: bool) -> None:
    """Raise a `FexframeError` if `rows` have no expression column, and another may be one.

    Args:
        rows: The rows of one manifest.
        paths_name_expressions: If true, only a column of known expressions is an alternative.
    """
    interpretations = {}
    candidates = [] if paths_name_expressions else _list_label_candidates(rows)
    for name in [] if "expression" in rows[0] else [n for n in rows[0] if n not in COLUMNS]:
        values = [normalise_expression(row[name]) or NEUTRAL for row in rows]
        values_by_subject = defaultdict(set)
        for row, value in zip(rows, values, strict=True):
            values_by_subject[normalise_name(row.get("subject") or row["path"])].add(value)
        counts = list(map(len, values_by_subject.values()))
        is_shared_by_subjects = len(counts) == 1 or sum(counts) > len(set(values))
        is_expression = _is_expression_column([row[name] for row in rows]) and set(values) != {
            NEUTRAL
        }
        if is_expression or (name in candidates and max(counts) > 1 and is_shared_by_subjects):
            interpretations[name] = values
    if interpretations:
        raise build_ambiguity_error(
            f"{rows[0].file.name} has no column 'expression'",
            "expression_from",
            interpretations | {NO_EXPRESSION: [NEUTRAL] * len(rows)},
            [row["path"] for row in rows],
        )


def _list_other_columns(rows: Sequence[Row]) -> list[str]:
    return [name for name in rows[0] if name not in COLUMNS and name not in _KNOWN_TAGS]


def _list_label_candidates(rows: Sequence[Row]) -> list[str]:
    """Return the other columns, except covariates, flags and measurements."""
    candidates = []
    for name in _list_other_columns(rows):
        values = {normalise_name(row[name]) for row in rows if not is_blank(row[name])}
        is_flag = values <= _BOOLEANS and not values <= {"0", "1"}
        is_covariate = not _COVARIATE_WORDS.isdisjoint(re.split(r"[\W_]+", name))
        if not (is_flag or is_covariate or any(map(_FRACTION.fullmatch, values))):
            candidates.append(name)
    return candidates


def _is_expression_column(values: Sequence[str]) -> bool:
    """Return whether `values` has no blank and includes neutral, or is mostly expressions."""
    expressions = [get_known_expression(value) for value in values]
    is_complete = all(values) and NEUTRAL in expressions
    return is_complete or 2 * sum(map(bool, expressions)) > len(values)


def _get_nonblank_values(rows: Sequence[Row], column: str, options: LabelOptions) -> list[str]:
    """Return a column with "" for each missing value and each ditto mark."""
    # `NA` may be initials, unless an expression and intensity repeat under it.
    poses = Counter((r.get("expression"), r.get("intensity")) for r in rows if r[column] == "NA")
    is_initials = bool(options.subject_from) or max(poses.values(), default=0) < 2
    values = [row[column] for row in rows]
    return [
        value
        if (value.lower() in ("na", "nan") and is_initials)
        or not (is_blank(value) or value.lower() in _DITTO_MARKS)
        else ""
        for value in values
    ]


def _lists_unknown_subjects(rows: Sequence[Row], subjects: Sequence[str]) -> bool:
    """Return whether `subjects` repeats on adjacent rows, and its blank rows have no label."""
    is_repeated = any(first and first == second for first, second in itertools.pairwise(subjects))
    blank_rows = (row for row, subject in zip(rows, subjects, strict=True) if not subject)
    return is_repeated and not any(row.get("expression") for row in blank_rows)


def _forward_fill(values: Sequence[str]) -> list[str]:
    previous = ""
    return [previous := value or previous for value in values]

"""Synonyms of the columns, expressions and intensities in tables of scans and photographs."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from fexframe.data import NEUTRAL
from fexframe.errors import FexframeError, format_suggestion
from fexframe.io.names import normalise_name
from fexframe.io.tables import Row, is_blank, normalise_column_name, parse_number, read_table

COLUMNS = {
    "path": "file filename file_name filepath file_path scan_file scan_path scan_filename "
    "scan_file_name mesh_file mesh_path mesh scan",
    "id": "scan_id",
    "subject": "subject_id person person_id participant participant_id subject_no subject_nr "
    "subject_number subject_code subject_name",
    "expression": "emotion facial_expression",
    "intensity": "level",
    "landmarks": "landmark_file landmarks_file",
    "photo": "",
}
"""The standard columns, and their aliases in order of precedence."""

ID_OR_FILE = f"{COLUMNS['id']} specimen specimen_id path {COLUMNS['path']}"
"""The aliases of `id` in a table that describes scans which are listed elsewhere."""

_EXPRESSION_SYNONYMS = {
    NEUTRAL: "neutral neutre rest",
    "anger": "anger angry",
    "disgust": "disgust disgusted",
    "fear": "fear fearful afraid scared",
    "happiness": "happiness happy joy",
    "sadness": "sadness sad",
    "surprise": "surprise surprised surprize",
}
EXPRESSION_WORDS = {
    word: name for name, words in _EXPRESSION_SYNONYMS.items() for word in words.split()
}
_EXPRESSION_CODES = {name[:2]: name for name in _EXPRESSION_SYNONYMS}

# BU-3DFE's scale: low, middle, high and highest are 1 to 4.
_INTENSITY_SYNONYMS = {
    1: "low mild slight weak subtle",
    2: "medium middle mid med moderate",
    3: "high strong intense",
    4: "highest very_high max maximum maximal extreme peak apex full",
}
_INTENSITY_WORDS = {
    word: level for level, words in _INTENSITY_SYNONYMS.items() for word in words.split()
}


def normalise_expression(text: str) -> str:
    """Return an expression's standard name.

    Args:
        text: The expression as a user wrote it.

    Returns:
        `happiness` for `Happy` or `HA`, "" for a missing value, and any other name in lower case.
    """
    word = re.sub(r"\s+", "_", normalise_name(unicodedata.normalize("NFKC", text)).strip(" ."))
    if is_blank(word):
        return ""
    return EXPRESSION_WORDS.get(word) or _EXPRESSION_CODES.get(word, word)


def read_labels(
    path: Path,
    required: Sequence[str],
    columns: Mapping[str, str] = COLUMNS,
    sources: Mapping[str, str] | None = None,
) -> list[Row]:
    """Read a table of labels.

    Args:
        path: The table.
        required: The columns that must be present.
        columns: The aliases of each standard column.
        sources: For a standard column, its header, or several joined by `+`.

    Returns:
        The rows, with standard column names and expressions, and with numeric intensities.
    """
    selected = {
        column: [normalise_column_name(header) for header in source.split("+")]
        for column, source in (sources or {}).items()
    }
    selected_headers = {header for headers in selected.values() for header in headers}
    aliases = {
        column: " ".join(alias for alias in names.split() if alias not in selected_headers)
        for column, names in columns.items()
        if column not in selected
    }
    if not (rows := read_table(path, required, aliases)):
        return rows
    for column, headers in selected.items():
        _select_column(rows, column, headers)
    other_columns = [name for name in rows[0] if name not in columns]
    for column in {"subject", "expression", "intensity"} - rows[0].keys():
        if matches := difflib.get_close_matches(column, other_columns, 1, 0.8):
            raise FexframeError(
                f"{path.name} has a column '{matches[0]}'; did you mean '{column}'? Rename it"
            )
    for row in rows:
        # R writes NA in an empty cell. A subject is not cleared, because NA may be initials.
        for column in ("landmarks", "photo"):
            if column in row and is_blank(row[column]):
                row[column] = ""
        if "expression" in row:
            row["expression"] = normalise_expression(row["expression"])
    if "intensity" in rows[0]:
        _normalise_intensities(rows)
    return rows


def _select_column(rows: Sequence[Row], column: str, headers: Sequence[str]) -> None:
    for header in headers:
        if header not in rows[0]:
            raise FexframeError(
                f"{column}_from: {rows[0].file.name} has no column '{header}'; "
                + format_suggestion(header, rows[0])
            )
    for row in rows:
        values = [row[header] for header in headers]
        if len(headers) == 1 and headers[0] != "path":
            del row[headers[0]]
        row[column] = "_".join(values) if all(values) else ""


def _normalise_intensities(rows: Sequence[Row]) -> None:
    """Replace words by levels, and percentages by fractions, as spreadsheets store them."""
    percentage_row = level_row = None
    for row in rows:
        text, label = row["intensity"], f"{row.location}: intensity"
        word = normalise_column_name(text)
        intensity: float | None
        if word in _INTENSITY_WORDS:
            intensity, level_row = _INTENSITY_WORDS[word], row
        elif text.endswith("%") and (number := parse_number(text[:-1].strip(), label)) is not None:
            intensity, percentage_row = number / 100, row
        elif word.isalpha() and not is_blank(text):
            raise FexframeError(
                f"{label} must be a number, a percentage, or one of low, medium, high and "
                f"highest; got '{text}'"
            )
        elif (intensity := row.parse_number("intensity")) is not None and intensity > 1:
            level_row = row
        row["intensity"] = "" if intensity is None else repr(intensity)
    if percentage_row and level_row:
        raise FexframeError(
            f"{percentage_row.location}: intensity is a percentage, and on line {level_row.line} "
            "it is a level; use one scale in the whole column"
        )

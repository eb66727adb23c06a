"""Reads workbooks and delimited text, and writes CSV with formulas escaped."""

import csv
import functools
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.io.files import encode_content, write_file
from fexframe.io.limits import read_text
from fexframe.io.names import find_file, get_suffix
from fexframe.io.workbooks import read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_WORD_SEPARATOR = re.compile(r"[\s-]+")
_UNIT_OR_PUNCTUATION = re.compile(r"_?[(\[][^()\[\]]*[)\]]$|[\W_]")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_TO_ASCII_NUMBER = {0xFEE0 + ord(character): character for character in "0123456789.+-"} | {
    ord(","): ".",
    ord("\N{MINUS SIGN}"): "-",
}  # with the full-width forms that East Asian keyboards type
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


class MissingColumnError(FexframeError):
    """A table lacks a required column."""


class Row(dict[str, str]):
    """One row's cells, by normalised column name. Every column is present, possibly as "".

    Attributes:
        file: The table's absolute path.
        line: The row's line number, from 1.
        row_name: The first cell, if its column has no header, as R and pandas write row names.
    """

    def __init__(
        self, cells: Iterable[tuple[str, str]], file: Path, line: int, has_decimal_comma: bool
    ) -> None:
        super().__init__(cells)
        self.file, self.line, self._has_decimal_comma = file, line, has_decimal_comma
        self.row_name = ""

    @property
    def location(self) -> str:
        """The file name and line number, as the prefix of an error message."""
        return f"{self.file.name}, line {self.line}"

    def parse_number(self, column: str) -> float | None:
        """Parse a cell as a number, with a decimal point or comma.

        Args:
            column: The cell's column, which may be absent.

        Returns:
            The finite number, or None for an absent column or a missing value.
        """
        text = self.get(column, "")
        if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
            return number
        label = f"{self.location}: {column}"
        if not self._has_decimal_comma and _THOUSANDS.fullmatch(text):
            raise FexframeError(f"{label} '{text}' may be thousands; use a decimal point")
        return parse_number(text, label)

    def resolve_path(self, column: str = "path") -> Path:
        """Resolve a cell as a path relative to the table.

        Args:
            column: The cell's column.

        Returns:
            The absolute path, which may not exist.
        """
        if not self[column]:
            raise FexframeError(f"{self.location}: the {column} is blank")
        directory, name = self.file.parent, self[column]
        return find_file(directory, name) or directory / name.replace("\\", "/")


def is_blank(text: str) -> bool:
    """Return whether `text` is empty or denotes a missing value, as NA does."""
    return text.casefold() in _MISSING_VALUES


def parse_number(text: str, label: str) -> float | None:
    """Parse a number with a decimal point or comma.

    Args:
        text: A cell's content.
        label: The subject of the error message, such as "a.csv, line 2: x".

    Returns:
        The finite number, or None for a missing value.
    """
    if is_blank(text):
        return None
    ascii_text = text.translate(_TO_ASCII_NUMBER)
    if not _NUMBER.fullmatch(ascii_text) or not math.isfinite(number := float(ascii_text)):
        raise FexframeError(f"{label} must be a plain number, not '{text}'")
    return number


def normalise_column_name(text: str) -> str:
    """Return the header `text` in lower case, with underscores between its words."""
    return _WORD_SEPARATOR.sub("_", _clean_cell(text).lstrip("# ").casefold())


def read_sheet_texts(path: Path) -> dict[str, str]:
    """Return the text of each sheet at `path`, by name. A text file is one sheet named ""."""
    return read_sheets(path) if get_suffix(path) == ".xlsx" else {"": read_text(path)}


def read_table(
    path: Path, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """Read an .xlsx workbook, or UTF-8 text separated by commas, semicolons, tabs or bars.

    Titles above the header, empty rows, `#` comments and surrounding spaces are skipped.

    Args:
        path: The table. Of a workbook, the only sheet that has the required columns is read.
        required: The columns that must be present. The header is the first row with them all.
        aliases: Other names of a column in order of precedence, as `{"path": "file filename"}`.
            Punctuation and a unit in brackets are ignored when they are compared.

    Returns:
        The rows below the header. Cells remain text, so `007` is not 7.
    """
    path = Path(path).absolute()
    texts = {name: text for name, text in read_sheet_texts(path).items() if text.strip()}
    if not texts:
        raise FexframeError(f"{path} is empty")
    if any("\0" in text for text in texts.values()):
        raise FexframeError(f"{path.name} is not UTF-8 text; save it as 'CSV UTF-8'")
    delimiters = "\t" if get_suffix(path) == ".xlsx" else _DELIMITERS
    headers = {
        name: _find_header(text, delimiters, required, aliases or {})
        for name, text in texts.items()
    }
    sheet_names = [name for name, (*_, header) in headers.items() if set(required) <= set(header)]
    if not sheet_names:
        *_, header = next(iter(headers.values()))
        missing_column = next(column for column in required if column not in header)
        raise MissingColumnError(
            f"{path.name} has no column '{missing_column}'; it needs a header row with: "
            + ", ".join(required)
        )
    if required and len(sheet_names) > 1:
        raise FexframeError(
            f"{path.name} has several sheets with the column '{required[0]}' "
            f"({', '.join(sheet_names)}); hide all but one, or save one as its own file"
        )
    return _parse_rows(path, texts[sheet_names[0]], *headers[sheet_names[0]])


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file atomically.

    Args:
        path: The output file.
        header: The column names.
        rows: The cells of each row, which are formatted as by `encode_table`.
    """
    write_file(Path(path), encode_table(header, rows))


def encode_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Encode a table as UTF-8 CSV.

    Args:
        header: The column names.
        rows: The cells of each row. None and NaN become blank, and text that a spreadsheet would
            run as a formula gets a leading apostrophe.

    Returns:
        The file's content.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_format_cell, header))
    writer.writerows(map(_format_cell, row) for row in rows)
    return encode_content(buffer.getvalue())


def format_rows(pattern: str, rows: Array) -> str:
    """Format an array in one operation, which is several times faster than cell by cell.

    Args:
        pattern: The `%` format of one row, with its line ending.
        rows: The (row count, field count) numbers.

    Returns:
        The concatenated rows.
    """
    return pattern * len(rows) % tuple(rows.ravel().tolist())


def _format_cell(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    is_formula = isinstance(value, str | Path) and _FORMULA.match(text)
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text


def _clean_cell(text: str) -> str:
    text = unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b")
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _parse_rows(
    path: Path, text: str, delimiter: str, header_line: int, header: list[str]
) -> list[Row]:
    if duplicates := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FexframeError(f"{path.name} has two columns named '{duplicates[0]}'")
    lines = list(_iterate_rows(path, text, delimiter, header_line))
    cells_with_commas = (cell for _, cells in lines for cell in cells if "," in cell)
    numbers = filter(_DECIMAL_COMMA.fullmatch, cells_with_commas)
    has_decimal_comma = delimiter == ";" or not all(map(_THOUSANDS.fullmatch, numbers))
    rows = []
    for line, cells in lines[1:]:
        if cells == lines[0][1] or (cells[0].startswith("#") and len(cells) < len(header)):
            continue
        if any(cells[len(header) :]):
            raise FexframeError(
                f"{path.name}, line {line}: there are more cells than columns "
                f"({len(cells)} and {len(header)}); "
                f"quote each cell that contains {delimiter!r}"
            )
        named_cells = zip(header, cells + [""] * len(header), strict=False)
        row = Row((pair for pair in named_cells if pair[0]), path, line, has_decimal_comma)
        row.row_name = "" if header[0] else cells[0]
        rows.append(row)
    return rows


def _iterate_rows(
    path: Path, text: str, delimiter: str, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each non-empty row from `first_line` on."""
    text = re.sub(rf'(?<!")" +(?=[{delimiter}\r\n]|$)', '"', text)
    lines, line = islice(io.StringIO(text, newline=""), first_line - 1, None), first_line
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [_clean_cell(cell) for cell in row]):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise FexframeError(f"{path.name}, line {line}: a quote is not closed") from error


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a field over the size limit, because `delimiter` is not the line's
        return []


def _resolve_column_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = list(map(normalise_column_name, cells))
    names_by_key = {_UNIT_OR_PUNCTUATION.sub("", name): name for name in reversed(names)}
    for column, alternatives in aliases.items():
        keys = _build_alias_keys(column, alternatives)
        alias = next((names_by_key[key] for key in keys if key in names_by_key), None)
        if alias and column not in names:
            names = [column if name == alias else name for name in names]
    return names


@functools.cache
def _build_alias_keys(column: str, alternatives: str) -> list[str]:
    return [_UNIT_OR_PUNCTUATION.sub("", name) for name in (column, *alternatives.split())]


def _find_header(
    text: str, delimiters: str, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[str, int, list[str]]:
    """Return the delimiter, the header's line number and the column names."""
    candidates = []
    first_lines = list(islice(io.StringIO(text, newline=""), _MAX_TITLE_ROWS))
    for delimiter in delimiters:
        for line, row_text in enumerate(first_lines, 1):
            names = _resolve_column_names(_split_line(row_text, delimiter), aliases)
            required_count = sum(column in names for column in required)
            rank = (required_count, sum(map(bool, names)), -line)
            candidates.append((rank, delimiter, line, names))
    _, delimiter, line, names = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, line, names

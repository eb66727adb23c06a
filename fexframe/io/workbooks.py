"""Converts the sheets of an .xlsx workbook to delimited text."""

import csv
import io
import re
import zipfile
from pathlib import Path

from fexframe.errors import FexframeError, ScanError, format_error
from fexframe.io.limits import read_bytes

MAX_WORKBOOK_BYTES = 256 * 1024**2
MAX_SHEET_CELLS = 10_000_000

_CELL_REFERENCE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""")


def read_sheets(path: Path) -> dict[str, str]:
    """Read a workbook.

    Args:
        path: The .xlsx file.

    Returns:
        Each visible, non-empty sheet as tab-separated text, by name. A line is a row, and a cell
        that is merged over several rows is repeated in each.
    """
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    content = read_bytes(path)
    sheets = {}
    try:
        _check_workbook_size(content, path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
                cells = [list(map(_format_cell, row)) for row in sheet.to_python(False)]
                for (top, left), (bottom, _) in sheet.merged_cell_ranges:
                    for row in cells[top + 1 : bottom + 1]:
                        row[left : left + 1] = cells[top][left : left + 1]
                if any(map(any, cells)):
                    sheets[metadata.name] = _format_sheet(cells)
    except FexframeError, KeyboardInterrupt:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        raise ScanError(
            f"{path.name} is not a valid .xlsx workbook ({format_error(error)})"
        ) from error
    return sheets


def _check_workbook_size(content: bytes, path: Path) -> None:
    """Raise if `content` exceeds a size limit: calamine aborts on a failed allocation."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ScanError(f"{path.name} unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB, the limit")
        for member in archive.infolist():
            references = _CELL_REFERENCE.findall(archive.read(member))
            row_count = max((int(row) for _, row in references), default=0)
            column_count = max(map(_parse_column, {name for name, _ in references}), default=0)
            if row_count * column_count > MAX_SHEET_CELLS:
                raise ScanError(
                    f"{path.name} has a sheet of {row_count:,} rows and {column_count:,} columns; "
                    f"the limit is {MAX_SHEET_CELLS:,} cells"
                )


def _parse_column(letters: bytes) -> int:
    digits = (letter - ord("A") + 1 for letter in reversed(letters[:8].upper()))
    return sum(digit * 26**power for power, digit in enumerate(digits))


def _format_cell(value: object) -> str:
    """Return `value` as one line of text. An integral float, such as 7.0, becomes "7"."""
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return " ".join(text.splitlines())


def _format_sheet(cells: list[list[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t").writerows(cells)
    return buffer.getvalue()

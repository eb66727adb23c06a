"""Exports a report's tables for CSV and LaTeX files."""

import itertools
import math
import re

from fexframe.report.page import Number, Report, Table

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{
            character: f"{{{character}}}" for character in "[]*"
        },  # `\\` would parse these as arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
    }
)


def collect_tables(report: Report) -> dict[str, Table]:
    """Return the tables of `report` by a distinct file stem, with one number in each cell."""
    tables: dict[str, Table] = {}
    for section in report.sections:
        for table in (block for block in section.blocks if isinstance(block, Table)):
            stem = re.sub(r"\W+", "_", (table.name or section.title).lower()).strip("_")
            stems = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
            tables[next(name for name in stems if name not in tables)] = _split_numbers(table)
    return tables


def _split_numbers(table: Table) -> Table:
    columns: list[list[object]] = []
    for heading, *cells in itertools.zip_longest(table.header, *table.rows):
        columns.append([heading, *(getattr(cell, "value", cell) for cell in cells)])
        if any(isinstance(cell, Number) and cell.low is not None for cell in cells):
            for bound in ("low", "high"):
                values = (getattr(cell, bound, None) for cell in cells)
                columns.append([f"{heading} (95% CI {bound})", *values])
    header, *rows = zip(*columns, strict=True)
    return Table(header, rows)


def format_latex(table: Table) -> str:
    """Return `table` as a `tabular` that needs no package, with numbers right-aligned."""
    all_rows = [table.header, *table.rows]
    alignments = "".join(
        "l" if any(isinstance(cell, str) for cell in cells) else "r"
        for _, *cells in itertools.zip_longest(*all_rows)
    )
    header, *rows = (" & ".join(map(_format_cell, row)) + r" \\" for row in all_rows)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else " ".join(str(value).split()).translate(_LATEX_ESCAPES)

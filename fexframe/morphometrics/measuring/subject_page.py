"""The printable page of one subject."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from fexframe.io.visits import get_visit, get_visit_label, sort_visits
from fexframe.morphometrics.measuring.results import Cells, ScanResult
from fexframe.morphometrics.quantities import Quantity
from fexframe.report.notes import build_data_notes
from fexframe.report.page import Block, ImageGrid, Report, Section, Table

RESEARCH_NOTE = (
    "fexframe is a research tool, not a medical device. Do not base a diagnosis or a treatment on "
    "these values alone."
)
SIDES_NOTE = (
    "Left and right are the subject's. Each kind of map has one colour scale for all scans. "
    "Hatched areas were not scanned."
)

_SIGNS_NOTE = (
    "A ratio of movement is left divided by right, and is blank where neither side moved. A "
    "difference is left minus right. R / L marks a pair of values: right, then left."
)
_BLANK = "\N{EN DASH}"
_SCANS_PER_TABLE = 7
_MAX_LISTED_BLANKS = 6
_UNIT_SUFFIXES = {"mm": " (mm)", "degrees": " (\N{DEGREE SIGN})"}

type _Column = tuple[str, Mapping[str, float | str], str]
"""A heading, the values by name, and "+" if they are differences."""


def render_subject_page(
    results: Sequence[ScanResult], failures: Mapping[str, str]
) -> dict[str, Any]:
    """Return the `page`, and the `summary` cells and `preview` image for the batch's report."""
    records = [result.match.record for result in results]
    sections, summaries = list[Section](), []
    for visit in sort_visits(map(get_visit, records)):
        group = [result for result in results if get_visit(result.match.record) == visit]
        summary = _summarise_visit(group)
        label = get_visit_label(group[0].match.record)
        summaries.append({"Visit": label, **summary} if label else summary)
        sections += _build_visit_sections(group, f": {label}" if label else "")
    header = list(dict.fromkeys(name for summary in summaries for name in summary))
    summary_table = Table(header, [list(map(summary.get, header)) for summary in summaries])
    sections.insert(0, Section("Summary", [summary_table, SIDES_NOTE, _SIGNS_NOTE]))
    if blank_rows := list(_list_blank_rows(results)):
        sections.append(Section("Blank values", [Table(["Scan", "Reason", "Values"], blank_rows)]))
    notes = [RESEARCH_NOTE, *build_data_notes(records), *_list_warnings(results, failures)]
    page = Report(f"Facial measurements: {records[0].subject}", notes, sections).render_files()
    return {"page": page["report.html"], "summary": summaries, "preview": _select_preview(results)}


def _format_label(quantity: Quantity, name: str) -> str:
    return name.replace("_", " ").capitalize() + _UNIT_SUFFIXES.get(quantity.unit, "")


def _summarise_visit(results: Sequence[ScanResult]) -> dict[str, str]:
    quantities = (q for q in results[0].quantities.values() if not results[0].titles[q.name])
    cells = {
        _format_label(q, q.name.removeprefix("visit_")): _format_value(q.value, q.unit, "")
        for q in quantities
    }
    return {"Scans": str(len(results)), **cells}


def _list_warnings(results: Sequence[ScanResult], failures: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{key} could not be matched: {reason}." for key, reason in failures.items())
    for result in results:
        match = result.match
        if match.warning:
            yield f"Check the match of {match.record.id}, which is suspect: {match.warning}."
        if not match.unit.millimetres:
            yield f"The unit of {match.record.id} is unknown, so it has no lengths and no maps."
        yield from (f"A measurement of {match.record.id} failed. {text}." for text in result.errors)
    units = {result.match.unit.name for result in results if result.match.unit.assumed}
    if units := units - {"unknown"}:
        yield f"The scans' unit was inferred from the size of the face: {', '.join(sorted(units))}."


def _build_visit_sections(results: Sequence[ScanResult], suffix: str) -> Iterator[Section]:
    neutral_blocks: list[Block] = []
    for result in (result for result in results if result.match.record.is_neutral):
        columns: list[_Column] = [("Value", Cells.from_quantities(result.quantities).values, "")]
        if result.changes:
            columns.append((f"Change from {result.baseline_id}", result.changes.values, "+"))
        if result.z_scores:
            columns.append(("z-score", result.z_scores.values, "z"))
        neutral_blocks += [ImageGrid(result.images), *_build_tables([result], columns)]
    expression_results = [result for result in results if not result.match.record.is_neutral]
    images_by_name = defaultdict(list)
    for result in expression_results:
        for item, image in zip(result.maps, result.images, strict=True):
            images_by_name[item.name].append(image)
    if expression_results:
        for name, images in images_by_name.items():
            yield Section(f"Maps of {name.replace('_', ' ')}{suffix}", [ImageGrid(images)])
        blocks: list[Block] = []
        for batch in itertools.batched(expression_results, _SCANS_PER_TABLE, strict=False):
            blocks += _build_movement_tables(batch, expression_results)
        yield Section(f"In movement{suffix}", blocks)
    if neutral_blocks:
        yield Section(f"At rest{suffix}", neutral_blocks)


def _build_movement_tables(
    batch: Sequence[ScanResult], expression_results: Sequence[ScanResult]
) -> list[Table]:
    expressions = [result.match.record.expression for result in expression_results]
    columns_by_prefix: dict[str, list[_Column]] = defaultdict(list)
    for result in batch:
        record = result.match.record
        is_unique = expressions.count(record.expression) == 1
        heading = record.expression.replace("_", " ").capitalize() if is_unique else record.id
        for prefix, cells, style in (
            ("", Cells.from_quantities(result.quantities), ""),
            ("Change from the first visit: ", result.changes, "+"),
            ("z-scores: ", result.z_scores, "z"),
        ):
            if cells:
                columns_by_prefix[prefix].append((heading, cells.values, style))
    return [
        table
        for prefix, columns in columns_by_prefix.items()
        for table in _build_tables(batch, columns, prefix)
    ]


def _build_tables(
    results: Sequence[ScanResult], columns: Sequence[_Column], prefix: str = ""
) -> Iterator[Table]:
    """Yield a table for each plugin, with a pair of sides in one cell."""
    groups: dict[str, dict[str, Quantity]] = defaultdict(dict)
    reported_names = {
        q.name for result in results for q in result.quantities.values() if q.in_report
    }
    for result in results:
        for name, quantity in result.quantities.items():
            if name in reported_names and result.titles[name]:
                groups[result.titles[name]][name] = quantity
    for title, quantities in groups.items():
        rows = {}
        for name, quantity in quantities.items():
            if all(style == "z" for _, _, style in columns):
                quantity = attrs.evolve(quantity, unit="ratio")  # a z-score has no unit
            stem = name.removeprefix("left_").removeprefix("right_")
            names = [f"right_{stem}", f"left_{stem}"]
            if stem != name and all(item in quantities for item in names):
                label = _format_label(quantity, stem) + ", R\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}L"
            else:
                label, names = _format_label(quantity, name), [name]
            values = [[cells.get(item) for item in names] for _, cells, _ in columns]
            if any(value is not None and value == value for cell in values for value in cell):
                rows[label] = [
                    "\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}".join(
                        _format_value(value, quantity.unit, style) for value in cell
                    )
                    for cell, (_, _, style) in zip(values, columns, strict=True)
                ]
        if rows:
            header = [prefix + title, *(heading for heading, _, _ in columns)]
            yield Table(header, [[label, *cells] for label, cells in rows.items()])


def _format_value(value: float | str | None, unit: str, style: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or np.isnan(value):
        return _BLANK
    decimal_count = 2 if unit == "ratio" and style != "z" else 1
    return f"{value:{'+' if style else ''}z.{decimal_count}f}".replace("-", "\N{MINUS SIGN}")


def _list_blank_rows(results: Sequence[ScanResult]) -> Iterator[list[str]]:
    for result in results:
        reported_quantities = {
            name: item for name, item in result.quantities.items() if item.in_report
        }
        cells = Cells.from_quantities(reported_quantities)
        for name, reason in result.z_scores.reasons.items() if result.z_scores else ():
            if name in reported_quantities and name not in cells.reasons:
                cells.set_blank(name, f"no z-score: {reason}")
        for reason, names in cells.group_blank_names().items():
            text = ", ".join(name.replace("_", " ") for name in names[:_MAX_LISTED_BLANKS])
            omitted_count = len(names) - _MAX_LISTED_BLANKS
            text += f" and {omitted_count} more" * (omitted_count > 0)
            yield [result.match.record.id, reason, text]


def _select_preview(results: Sequence[ScanResult]) -> list[Any]:
    """Return the content and caption of a first map: of a smile, else of any movement."""
    candidates = [
        (record.is_neutral, not any(word in record.expression for word in ("smil", "happ")), index)
        for index, result in enumerate(results)
        if result.images and (record := result.match.record)
    ]
    if not candidates:
        return []
    image = results[min(candidates)[-1]].images[0]
    return [image.content, image.caption]

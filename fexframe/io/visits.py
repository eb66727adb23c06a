"""The visit of a scan, and the chronological order of visit labels."""

import re
from collections.abc import Iterable

from fexframe.data import Record
from fexframe.io.names import normalise_name
from fexframe.io.tables import is_blank, normalise_column_name

VISIT_COLUMNS = tuple(
    stem + suffix
    for stem in ("visit", "session", "timepoint", "time_point")
    for suffix in ("", "_id", "_no", "_number", "_name", "_date")
)
"""The normalised headers of a column of visits, in order of precedence."""

_DATE_COLUMNS = ("date", "scan_date")
_TIME_OF_DAY = re.compile(r"(?<=\d)[ T]\d\d?:\d\d.*")
_EARLY_LABEL = re.compile(r"pre|before|base|bl\b|screen|initial|first|intake")
_LATE_LABEL = re.compile(r"follow|fu(?![a-z])|final|last|end")
_DAYS_PER_UNIT = {"d": 1.0, "w": 7.0, "m": 30.4, "y": 365.25}
_DURATION_UNIT = re.compile(r"(?<![a-z])(d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)\b")
_NEGATIVE_DURATION = re.compile(r"(?:^| )-\d|\d.*(?:pre|before)")
_YEAR_LAST_DATE = re.compile(r"(?<!\d)(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)(?!\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = re.compile(
    rf"(?<![a-z])({'|'.join(_MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?(?![a-z])"
)


def get_visit_label(record: Record) -> str:
    """Return the visit of `record` as it was typed, or else its date without a time; or ""."""
    tags = {normalise_column_name(name): text.strip() for name, text in record.tags.items()}
    labels = (tags[name] for name in (*VISIT_COLUMNS, *_DATE_COLUMNS) if name in tags)
    return _TIME_OF_DAY.sub("", next((label for label in labels if not is_blank(label)), ""))


def get_visit(record: Record) -> str:
    """Return the visit of `record`, with case and spaces normalised for comparison; or ""."""
    return normalise_name(get_visit_label(record))


def sort_visits(visits: Iterable[str], *, day_first: bool = True) -> list[str]:
    """Return the distinct `visits` in chronological order.

    `pre` and `baseline` come first, `week6` precedes `month3`, and `visit2` precedes `visit10`.
    `day_first` selects day/month order for a date such as 03/04/2025.
    """
    return sorted(set(visits), key=lambda visit: (_make_sort_key(visit, day_first), visit))


def _make_sort_key(visit: str, day_first: bool) -> tuple[int, list[float]]:
    text = visit.casefold()
    numbers = [float(number) for number in re.findall(r"\d+", text)]
    decimals = re.findall(r"\d+(?:\.\d+)?", text.replace(",", "."))
    rank = -1 if _EARLY_LABEL.match(text) else int(bool(_LATE_LABEL.match(text)))
    if date := _YEAR_LAST_DATE.search(text):
        first, second, year = map(float, date.groups())
        is_day_first = first > 12 or (day_first and second <= 12)
        numbers = [_expand_year(year), *((second, first) if is_day_first else (first, second))]
    elif month := _MONTH_NAME.search(text):
        year = numbers.pop(0 if numbers[0] > 31 else -1) if numbers else 0
        numbers = [_expand_year(year), _MONTHS.index(month[1]) + 1, *numbers]
    elif len(decimals) == 1 and (unit := _DURATION_UNIT.search(re.sub(r"[\d_]", " ", text))):
        numbers = [float(decimals[0]) * _DAYS_PER_UNIT[unit[0][0]]]
        if _NEGATIVE_DURATION.search(text):
            rank, numbers = -1, [-numbers[0]]
    return rank, numbers


def _expand_year(year: float) -> float:
    return year + 2000 if year < 100 else year

"""Reads the model's terms from the settings, and its columns from the records."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

import attrs

from fexframe.data import NEUTRAL, Record
from fexframe.errors import ConfigError, FexframeError, format_suggestion
from fexframe.io import (
    VISIT_COLUMNS,
    is_blank,
    normalise_column_name,
    normalise_name,
    parse_number,
    sort_visits,
)
from fexframe_plugins.studies.morphometrics.settings import MorphometricsSettings

SIZE_COLUMN = "centroid_size"

type Term = tuple[str, ...]
"""The columns of a main effect or of an interaction."""

_MAX_INTERACTION_ORDER = 4
_CODED_COLUMNS = {
    *("group", "cohort", "sex", "gender", "ethnicity", "diagnosis", "site", "scanner"),
    *("treatment", "condition", "expression", *VISIT_COLUMNS),
}
_CONTROL_LEVEL = re.compile(rf"(controls?|ctrl|healthy|normal|unaffected|placebo|none|{NEUTRAL})\b")


@attrs.frozen
class Variable:
    """A manifest column.

    Attributes:
        values: By scan id, without the missing ones.
        levels: The levels of a factor, with the reference first; empty for a numeric column.
    """

    values: Mapping[str, str | float]
    levels: Sequence[str] = ()


@attrs.frozen
class Model:
    """The `covariates` and the tested `terms`, and their `variables` other than `SIZE_COLUMN`."""

    covariates: Sequence[Term]
    terms: Sequence[Term]
    variables: Mapping[str, Variable]

    @property
    def all_terms(self) -> list[Term]:
        return [*self.covariates, *self.terms]

    @property
    def uses_size(self) -> bool:
        return (SIZE_COLUMN,) in self.all_terms

    def find_missing_columns(self, record: Record) -> list[str]:
        return [name for name, item in self.variables.items() if record.id not in item.values]


def read_model(records: Sequence[Record], settings: MorphometricsSettings) -> Model:
    """Return the model of `settings`, with the values of `records`."""
    covariates = _expand_terms(settings.covariates)
    terms = [term for term in _expand_terms(settings.terms) if term not in covariates]
    if settings.terms and not terms:
        raise ConfigError(f"terms must not all be covariates, but are {list(settings.terms)}")
    factors = set(map(normalise_column_name, settings.factors))
    references = {normalise_column_name(k): str(v) for k, v in settings.reference_levels.items()}
    cells = {record.id: _get_cells(record) for record in records}
    columns = {name for row in cells.values() for name in row}
    names = dict.fromkeys(itertools.chain(*covariates, *terms))
    for name in [*names, *factors, *references]:
        if name not in columns and name != SIZE_COLUMN:
            hint = format_suggestion(name, [*columns, SIZE_COLUMN])
            raise ConfigError(f"the dataset has no column '{name}'; {hint}")
    variables = {}
    for name in filter(SIZE_COLUMN.__ne__, names):
        texts = {scan_id: row.get(name, "").strip() for scan_id, row in cells.items()}
        is_factor = name in factors | _CODED_COLUMNS or name in references
        variables[name] = _read_variable(name, texts, is_factor, references.get(name))
    return Model(covariates, terms, variables)


def _expand_terms(formulas: Iterable[str]) -> list[Term]:
    """Return main effects before interactions. An interaction implies its lower-order terms."""
    terms: dict[frozenset[str], Term] = {}
    for text in (part for formula in formulas for part in formula.split("+")):
        names = list(dict.fromkeys(map(normalise_column_name, re.split(r"[*:]", text))))
        if len(names) > _MAX_INTERACTION_ORDER:
            raise ConfigError(f"a term may have {_MAX_INTERACTION_ORDER} columns, not '{text}'")
        for order in range(1, len(names) + 1):
            for term in itertools.combinations(names, order):
                terms.setdefault(frozenset(term), term)
    return sorted(terms.values(), key=len)


def _get_cells(record: Record) -> dict[str, str]:
    intensity = "" if record.intensity is None else f"{record.intensity:g}"
    cells = {normalise_column_name(name): text for name, text in record.tags.items()}
    return cells | {"expression": record.expression, "intensity": intensity}


def _read_variable(
    name: str, texts: Mapping[str, str], is_factor: bool, reference: str | None
) -> Variable:
    nonblank_texts = {key: text for key, text in texts.items() if not is_blank(text)}
    if not nonblank_texts:
        raise FexframeError(f"the column '{name}' has no value for any analysed scan")
    numbers, errors = {}, []
    for scan_id, text in nonblank_texts.items():
        try:
            numbers[scan_id] = parse_number(text, f"{scan_id}: {name}") or 0.0
        except FexframeError as error:
            errors.append(error)
    if not is_factor and len(numbers) > len(errors):
        if errors:
            raise FexframeError(f"{errors[0]}; correct it, or list '{name}' in factors")
        if len(set(numbers.values())) > 2:
            return Variable(numbers)
    # "none" is a missing number, but a common level of a treatment.
    nonblank_texts |= {
        key: text for key, text in texts.items() if errors and text.casefold() == "none"
    }
    spellings: dict[object, str] = {}
    values = {
        scan_id: spellings.setdefault(numbers.get(scan_id, normalise_name(text)), text)
        for scan_id, text in sorted(nonblank_texts.items())
    }
    levels = (
        sort_visits(values.values())
        if errors
        else [spellings[k] for k in sorted(set(numbers.values()))]
    )
    levels.sort(key=lambda level: not _CONTROL_LEVEL.match(level.casefold()))
    if reference is not None:
        if normalise_name(reference) not in map(normalise_name, levels):
            hint = format_suggestion(reference, levels)
            raise ConfigError(f"reference_levels.{name} must be a level, not '{reference}'; {hint}")
        levels.sort(key=lambda level: normalise_name(level) != normalise_name(reference))
    return Variable(values, levels)

"""Calls a measurement plugin, validates its results and gives each blank value a reason."""

import math
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from fexframe.components.validation import require_contract
from fexframe.kinds import Measurement, Summarising
from fexframe.morphometrics.quantities import MeasuredFace, Quantity, VertexMap

NOT_SCANNED_REASON = "part of the face that it needs was not scanned"
REASON_COLUMN = "blank_reasons"
RESERVED_COLUMNS = (
    *("id", "subject", "expression", "intensity", "status", "reason", "unit", "unit_assumed"),
    *("baseline_id", REASON_COLUMN),
)


def compute_validated_measurement(
    measurement: Measurement, face: MeasuredFace, unit_reason: str = ""
) -> tuple[list[Quantity], list[VertexMap]]:
    """Return the quantities and the maps of `face`. A `unit_reason` blanks all millimetres."""
    with np.errstate(invalid="ignore", divide="ignore"):
        results = _list_results(measurement, measurement.measure(face), "measure()")
    maps = [result for result in results if isinstance(result, VertexMap)]
    for vertex_map in maps:
        shape = np.shape(vertex_map.values)
        require_contract(
            shape == face.valid.shape,
            measurement,
            f"the map '{vertex_map.name}' must have shape {face.valid.shape}, not {shape}",
        )
    quantities = _complete_reasons(results, unit_reason)
    return quantities, [item for item in maps if not unit_reason and np.isfinite(item.values).any()]


def compute_validated_summary(
    measurement: Measurement, rows: Sequence[Mapping[str, Quantity]]
) -> list[Quantity]:
    """Return the quantities of a visit whose scans have `rows`; none if the plugin has none."""
    if not isinstance(measurement, Summarising):
        return []
    return _complete_reasons(_list_results(measurement, measurement.summarise(rows), "summarise()"))


def _list_results(measurement: object, results: object, method: str) -> list[Quantity | VertexMap]:
    contract = f"{method} must return Quantity and VertexMap objects"
    require_contract(
        isinstance(results, Iterable), measurement, f"{contract}, not {type(results).__name__}"
    )
    assert isinstance(results, Iterable)
    items, keys = list(results), set()
    for item in items:
        if not isinstance(item, Quantity | VertexMap):
            require_contract(False, measurement, f"{contract}, not {type(item).__name__}")
        if item.name in RESERVED_COLUMNS or (type(item), item.name) in keys:
            require_contract(False, measurement, f"the name '{item.name}' is reserved or repeated")
        keys.add((type(item), item.name))
    return items


def _complete_reasons(results: Iterable[object], unit_reason: str = "") -> list[Quantity]:
    quantities = []
    for quantity in (result for result in results if isinstance(result, Quantity)):
        if quantity.is_blank and not quantity.reason:
            quantity = attrs.evolve(quantity, reason=NOT_SCANNED_REASON)
        if unit_reason and quantity.unit == "mm" and not quantity.is_blank:
            quantity = attrs.evolve(quantity, value=math.nan, reason=unit_reason)
        quantities.append(quantity)
    return quantities

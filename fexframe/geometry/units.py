"""The length unit of a scan: stated by the user, or inferred from the size of its face."""

from collections.abc import Mapping
from typing import Literal

import attrs

from fexframe.data import Record
from fexframe.errors import ScanError

type Unit = Literal["auto", "mm", "cm", "in", "m"]

MILLIMETRES_PER_UNIT = {"mm": 1.0, "cm": 10.0, "in": 25.4, "m": 1000.0}
UNKNOWN_UNIT = "unknown"
UNIT_TAGS = ("unit", "unit_assumed")

# Face sizes relative to the built-in head. Inference covers a newborn to the largest adult. The
# upper limit is lower for inches, where a larger face is more probably an infant in centimetres.
_MIN_INFERRED_SIZE = 0.45
_MAX_INFERRED_SIZES = {"mm": 1.35, "in": 1.25, "cm": 1.35, "m": 1.35}
_MIN_STATED_SIZE, _MAX_STATED_SIZE = 0.15, 2.0

_UNIT_ALIASES = {
    "mm": ("millimetre", "millimeter"),
    "cm": ("centimetre", "centimeter"),
    "in": ("inch", "inche", '"'),
    "m": ("metre", "meter"),
}
_UNIT_BY_SPELLING = {name: unit for unit, names in _UNIT_ALIASES.items() for name in (unit, *names)}
_MISSING_VALUES = {"", "auto", "na", "n/a", "#n/a", "nan", "null", "none", "-", UNKNOWN_UNIT}


@attrs.frozen
class ScanUnit:
    """A scan's unit.

    Attributes:
        name: "mm", "cm", "in", "m" or "unknown".
        assumed: False only if the user stated the unit.
    """

    name: str = UNKNOWN_UNIT
    assumed: bool = True

    @property
    def millimetres(self) -> float | None:
        """The length of one unit, or None if the unit is unknown."""
        return MILLIMETRES_PER_UNIT.get(self.name)

    def to_columns(self) -> dict[str, str]:
        """Return the `unit` and `unit_assumed` cells of a table row."""
        return dict(zip(UNIT_TAGS, (self.name, str(self.assumed).lower()), strict=True))


def parse_stated_unit(tags: Mapping[str, str], default_unit: Unit = "auto") -> ScanUnit | None:
    """Return the unit that `tags` state, else `default_unit`, else None.

    A `unit` tag is ignored if the `unit_assumed` tag is true.
    """
    text = tags.get("unit", "").strip().casefold()
    is_assumed = tags.get("unit_assumed", "").strip().casefold() in ("true", "yes", "1")
    # `inspect` writes "cm or in" for a scan whose face it did not locate.
    if is_assumed or text in _MISSING_VALUES or " or " in text:
        return None if default_unit == "auto" else ScanUnit(default_unit, assumed=False)
    if not (name := _UNIT_BY_SPELLING.get(text.rstrip(".").removesuffix("s"))):
        raise ScanError(
            f"the column 'unit' must be mm, cm, in, m or blank, not '{tags['unit']}'; "
            "rename the column if it is not a length unit"
        )
    return ScanUnit(name, assumed=False)


def get_declared_unit(record: Record, default_unit: Unit = "auto") -> ScanUnit | None:
    """Return the first of: the stated unit of `record`, `default_unit`, its stored unit, None."""
    if stated_unit := parse_stated_unit(record.tags, default_unit):
        return stated_unit
    stored_name = record.tags.get("unit", "")
    if record.in_correspondence and stored_name in (*MILLIMETRES_PER_UNIT, UNKNOWN_UNIT):
        return ScanUnit(stored_name)
    return None


def list_plausible_units(face_size: float) -> list[str]:
    """Return the units in which `face_size` is a human size, the most probable first.

    `face_size` is the result of `frames.measure_face_size`.
    """
    return [
        name
        for name, max_size in _MAX_INFERRED_SIZES.items()
        if _MIN_INFERRED_SIZE < face_size * MILLIMETRES_PER_UNIT[name] < max_size
    ]


def resolve_unit(face_size: float, declared_unit: ScanUnit | None = None) -> ScanUnit:
    """Return `declared_unit`, validated against `face_size`, or else the inferred unit.

    `face_size` is the result of `measure_face_size`.
    """
    plausible_units = list_plausible_units(face_size)
    if declared_unit is None:
        return ScanUnit(plausible_units[0]) if plausible_units else ScanUnit()
    if millimetres := declared_unit.millimetres:
        size = face_size * millimetres
        if not _MIN_STATED_SIZE < size < _MAX_STATED_SIZE:
            hint = f"; its size suggests '{plausible_units[0]}'" if plausible_units else ""
            raise ScanError(
                f"with unit '{declared_unit.name}' the face is {size:.3g} times adult size, "
                f"outside the range {_MIN_STATED_SIZE:g} to {_MAX_STATED_SIZE:g}{hint}"
            )
    return declared_unit


def format_unit_ambiguity(face_size: float, unit: ScanUnit) -> str:
    """Return a warning if `unit` is assumed and another unit also fits `face_size`, else ""."""
    plausible_units = list_plausible_units(face_size)
    if not unit.assumed or len(plausible_units) < 2:
        return ""
    alternatives = " or ".join(
        f"{face_size * MILLIMETRES_PER_UNIT[name]:.2f} in unit '{name}'" for name in plausible_units
    )
    return (
        f"the unit is ambiguous: relative to an adult, the face size is {alternatives}; set --unit"
    )

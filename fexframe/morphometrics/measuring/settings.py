"""The settings of `measure`."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from fexframe.components.factory import create
from fexframe.errors import ConfigError
from fexframe.kinds import Measurement
from fexframe.matching.settings import MatchSettings

_DEFAULT_NAMES = ("movement", "palsy", "asymmetry", "anthropometry", "change")


def _validate_scales(_settings: object, _field: object, scales: Mapping[str, float]) -> None:
    for name, limit in scales.items():
        if not 0 < limit < 1000:
            raise ConfigError(f"scales.{name} must be above 0 and below 1000 mm, not {limit}")


@attrs.frozen(kw_only=True)
class MeasureSettings(MatchSettings):
    """The options of `measure`, in addition to those of matching.

    Attributes:
        measurements: The measurement plugins; by default all the bundled sets.
        extra_measurements: Plugins that run in addition to `measurements`.
        distances: For each new column, the names of two points.
        angles: For each new column, the names of three points. The angle is at the second.
        points: A landmark file of further points, placed on the template or on one scan.
        placed_on: The id of that scan.
        baseline: The visit that change is measured from; by default each subject's first.
        reference: The group for z-scores: scans, a match directory, an output directory of
            `measure`, or a table in the layout of `measurements.csv`.
        reference_filter: The value of each column that selects the reference group. Without
            `reference`, it selects from the measured scans.
        reference_by: Columns, such as `sex`, in which a scan and its reference group must agree.
        min_reference_size: The fewest reference subjects that give a z-score.
        scales: The end of the colour scale in millimetres, by the name of the map.
        maps: Write each map as a PLY file.
    """

    measurements: tuple[Measurement, ...] = attrs.field(
        factory=lambda: tuple(create("measurement", name) for name in _DEFAULT_NAMES)
    )
    extra_measurements: tuple[Measurement, ...] = ()
    distances: Mapping[str, tuple[str, str]] = attrs.Factory(dict)
    angles: Mapping[str, tuple[str, str, str]] = attrs.Factory(dict)
    points: Path | None = None
    placed_on: str | None = None
    baseline: str | int | None = None
    reference: Path | None = None
    reference_filter: Mapping[str, str | int] = attrs.Factory(dict)
    reference_by: tuple[str, ...] = ()
    min_reference_size: int = attrs.field(default=10, validator=attrs.validators.ge(3))
    scales: Mapping[str, float] = attrs.field(factory=dict, validator=_validate_scales)
    maps: bool = True

    def list_measurements(self) -> list[Measurement]:
        """Return all plugins to run, with one for `distances` and `angles` if there are any."""
        measurements = [*self.measurements, *self.extra_measurements]
        if self.distances or self.angles:
            measurements.append(
                create("measurement", "points", distances=self.distances, angles=self.angles)
            )
        return measurements

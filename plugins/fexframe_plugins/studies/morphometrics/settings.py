"""The keys of a morphometrics study file."""

from collections.abc import Mapping
from typing import Literal

import attrs
from attrs.validators import ge, gt, le, lt, min_len

from fexframe.components import create
from fexframe.data import NEUTRAL
from fexframe.errors import ConfigError
from fexframe.kinds import Measurement
from fexframe.studies import BaseStudy

type Region = Literal["face", "forehead", "eye", "nose", "cheek", "mouth", "chin"]

_DEFAULT_MEASUREMENTS = ("movement", "palsy", "asymmetry", "anthropometry")


@attrs.frozen(kw_only=True)
class MorphometricsSettings(BaseStudy):
    """Tests manifest columns against facial shape, and reports asymmetry and repeatability.

    Attributes:
        terms: The columns to test and map, in order. "a*b" is both and their interaction.
            "centroid_size" is the size of the face.
        covariates: The columns that every term is adjusted for.
        factors: Columns whose numbers are codes of groups.
        reference_levels: The level that the others are compared with, by column. By default a
            control group, or the first level.
        response: "shape" removes size; "form" keeps it; "movement" is the displacement from the
            neutral scan.
        expressions: The expressions to analyse. With several, "expression" must be in the model.
        regions: The parts of the face to analyse.
        measurements: The measurement plugins whose values are tested too.
        permutations: The number of random permutations of each test.
        seed: The seed of the permutations.
        correction: For maps: "max" controls the family-wise error rate, and "fdr" the false
            discovery rate.
        alpha: The significance level of maps.
        min_group_size: The fewest subjects that a level of a factor may have.
        max_interpolated: A vertex is omitted if it was not scanned in more than this fraction of
            the scans, or of any group's scans.
        exclude_suspect: Omit scans whose match is suspect.
        visits_are_repeats: Treat a subject's visits as repeat scans, as in a test-retest study.
        export_coordinates: Write each analysed face's coordinates, which can identify a person.
    """

    terms: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    reference_levels: Mapping[str, str | int] = attrs.Factory(dict)
    response: Literal["shape", "form", "movement"] = "shape"
    expressions: tuple[str, ...] = attrs.field(default=(NEUTRAL,), validator=min_len(1))
    regions: tuple[Region, ...] = attrs.field(default=("face",), validator=min_len(1))
    measurements: tuple[Measurement, ...] = attrs.field(
        factory=lambda: tuple(create("measurement", name) for name in _DEFAULT_MEASUREMENTS)
    )
    permutations: int = attrs.field(default=999, validator=[ge(19), le(1_000_000)])
    seed: int = attrs.field(default=0, validator=ge(0))
    correction: Literal["max", "fdr"] = "max"
    alpha: float = attrs.field(default=0.05, validator=[gt(0), lt(1)])
    min_group_size: int = attrs.field(default=3, validator=ge(3))
    max_interpolated: float = attrs.field(default=0.05, validator=[ge(0), le(0.5)])
    exclude_suspect: bool = False
    visits_are_repeats: bool = False
    export_coordinates: bool = False

    def __attrs_post_init__(self) -> None:
        if self.response == "movement" and NEUTRAL in self.expressions:
            raise ConfigError(
                'with response = "movement", expressions must name movements such as '
                f'["happiness"], not {list(self.expressions)}'
            )
        if self.alpha < 1 / (self.permutations + 1):
            raise ConfigError(
                f"alpha must be at least 1 / (permutations + 1), not {self.alpha:g} with "
                f"{self.permutations} permutations"
            )

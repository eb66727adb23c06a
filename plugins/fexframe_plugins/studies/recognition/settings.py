"""The keys of a recognition study file."""

from pathlib import Path

import attrs
from attrs.validators import gt, lt

from fexframe.recognition import (
    Enrolment,
    EyeDetectionSettings,
    RowFilter,
    ScoringMethod,
    Simulation,
)
from fexframe.studies import BaseStudy


@attrs.frozen(kw_only=True)
class Selection:
    """Selects the probes or the background set.

    Attributes:
        path: Photographs or scans. By default, `where` selects from the study's dataset.
        where: Selects the rows that have one of the listed values in each named column.
    """

    path: Path | None = None
    where: RowFilter = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class RecognitionSettings(ScoringMethod, EyeDetectionSettings, BaseStudy):
    """The settings of one variant.

    Attributes:
        probes: By default, the enrolled subjects' other samples in the dataset.
        background: The training set of PCA and LDA. By default it is the original gallery, as it is
            for a 3D descriptor if the background set contains only photographs.
        photographs: Use a scan's own photograph, if it has one, instead of its rendering.
        fuse: Additional methods, whose standardised scores are added to those of the first.
        far: The false-accept rate at which verification is reported.
        breakdown: The probe columns by which the metrics are broken down.
    """

    enrolment: Enrolment = attrs.Factory(Enrolment)
    probes: Selection = attrs.Factory(Selection)
    background: Selection = attrs.Factory(Selection)
    photographs: bool = True
    simulation: Simulation = attrs.Factory(Simulation)
    fuse: tuple[ScoringMethod, ...] = ()
    far: float = attrs.field(default=0.001, validator=[gt(0), lt(1)])
    breakdown: tuple[str, ...] = ("expression",)

    @property
    def methods(self) -> tuple[ScoringMethod, ...]:
        """The study's own method, then those of `fuse`."""
        return self, *self.fuse

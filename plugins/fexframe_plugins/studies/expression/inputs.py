"""The matched scans that one or more variants share."""

from collections.abc import Sequence

import attrs

from fexframe.classification import CrossValidationPlan
from fexframe.matching import Match, MatchPlan, ScanFailure
from fexframe.shape_models import LabelledDataset, ObservationSet


@attrs.frozen(eq=False)
class StudyInputs:
    """The `matches` that `match_plan` gave for the scans of `cv_plan`, and their `observations`."""

    cv_plan: CrossValidationPlan
    match_plan: MatchPlan
    matches: Sequence[Match | ScanFailure]
    observations: ObservationSet

    @property
    def dataset(self) -> LabelledDataset:
        """The observations and labels, in the order of `cv_plan.scans`."""
        observations = [self.observations.scans.get(record.id) for record in self.cv_plan.scans]
        return LabelledDataset(
            self.match_plan.template, observations, self.cv_plan.labels, self.observations.key
        )

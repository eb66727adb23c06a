"""A percentile of the subjects' mean errors."""

import attrs
import numpy as np

from fexframe import Trials


@attrs.frozen
class Example:
    """A percentile of the subjects' mean errors.

    Attributes:
        column: A column of the study's trials. Every bundled study has "error".
        percentile: 50 is the median subject, and 100 the worst.
    """

    column: str = "error"
    percentile: float = 90.0

    def compute(self, trials: Trials) -> float:
        """Return the value on `trials`. fexframe resamples the subjects for the interval."""
        return float(np.percentile(trials.average_by_subject(self.column), self.percentile))

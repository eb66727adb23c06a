"""A metric in one file: `metrics = ["worst_subject.py:WorstSubject"]` in any study file."""

from fexframe import Trials


class WorstSubject:
    """The mean error of the subject whose error is largest."""

    name = "worst_subject"

    def compute(self, trials: Trials) -> float:
        return float(trials.average_by_subject("error").max())

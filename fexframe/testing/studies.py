"""The contracts of studies and metrics."""

import math
from typing import Any

import numpy as np

from fexframe.cache import Cache
from fexframe.components.validation import compute_validated_metric
from fexframe.data import Array
from fexframe.data.trials import Trials
from fexframe.studies.base import BaseStudy
from fexframe.studies.estimation import compare_metric, estimate_metric
from fexframe.studies.results import StudyResult
from fexframe.studies.validation import validate_study_class
from fexframe.testing.contract import Contract, expect, expect_type
from fexframe.workers import Runtime

STUDY_DATASET = {
    "use": "people",
    "subjects": 4,
    "expressions": ["happiness", "surprise"],
    "landmarks": True,
}
"""The dataset on which a study is checked, unless its options name another."""

_SUBJECT_COUNT, _ROW_COUNT = 6, 48


class StudyContract(Contract):
    def build_inputs(self) -> tuple[Any, ...]:
        return ()

    def call_component(self, component: Any, *inputs: Any) -> Any:
        validate_study_class(type(component), BaseStudy)
        # With a cache, a second run would repeat even a random result.
        return component.run_variants({"default": component}, Runtime(1, Cache(None)))

    def get_comparable_result(self, result: Any) -> object:
        return result.results

    def check_returns(self) -> None:
        """At least one metric has a value, and no scan or metric fails."""
        expect_type(self.result, StudyResult, "run_variants()")
        expect(not self.result.failures, "; ".join(self.result.failures[:1]))
        values = [row.value for row in self.result.results if row.metric != "failed"]
        expect(any(value is not None for value in values), "no metric has a value")


class _TestColumns(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        """Return random values for the column `name`, which a custom study may define."""
        return np.random.default_rng(list(name.encode())).random(_ROW_COUNT)


class MetricContract(Contract):
    def build_inputs(self) -> tuple[Any, ...]:
        expected = np.arange(_ROW_COUNT) % _SUBJECT_COUNT
        scores = np.random.default_rng(0).normal(size=(_ROW_COUNT, _SUBJECT_COUNT))
        scores[np.arange(_ROW_COUNT), expected] += 1.5
        correct = scores.argmax(1) == expected
        columns = _TestColumns(
            id=np.arange(_ROW_COUNT).astype(str),
            expression=np.resize(["neutral", "anger", "happiness", "surprise"], _ROW_COUNT),
            expected=expected,
            predicted=scores.argmax(1),
            scores=scores,
            correct=correct,
            error=1.0 - correct,
            fold=expected % 3,
            far=np.full(_ROW_COUNT, 0.1),
        )
        return (Trials.from_columns(expected.astype(str), columns),)

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return compute_validated_metric(component, *inputs)

    def check_returns(self) -> None:
        """compute() returns one finite number."""
        expect(math.isfinite(self.result), f"compute() must be finite, not {self.result}")

    def check_order(self) -> None:
        """The value is invariant to the order of the rows."""
        (trials,) = self.build_inputs()
        value = self.run_on_copies(
            trials.select_rows(np.random.default_rng(0).permutation(len(trials)))
        )
        expect(np.isclose(value, self.result), f"shuffled rows give {value}, not {self.result}")

    def check_resampling(self) -> None:
        """The interval is finite, and the paired difference of identical trials is 0."""
        (trials,) = self.build_inputs()
        estimate = estimate_metric(self.component, trials)
        bounds = np.array([estimate.low, estimate.high], float)
        expect(np.isfinite(bounds).all(), f"the interval must be finite, not {bounds}")
        comparison = compare_metric(self.component, trials, trials)
        expect(
            comparison and comparison[0].value == 0,
            f"identical trials must differ by 0, not {comparison}",
        )

"""Runs the checks of a kind and collects their results."""

import inspect
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Literal

import attrs

from fexframe.components.structuring import structure_options
from fexframe.components.validation import ContractViolation
from fexframe.errors import ConfigError, format_error, format_suggestion
from fexframe.kinds import KINDS, PLURALS, EyeFinder
from fexframe.registry.discovery import check_kind
from fexframe.testing import learners, measurements, scans, shapes, studies
from fexframe.testing.contract import CheckSkipped, Contract

_CONTRACTS: dict[str, type[Contract]] = {
    "dataset": scans.DatasetContract,
    "preprocessor": scans.PreprocessorContract,
    "landmarker": scans.LandmarkerContract,
    "matcher": shapes.MatcherContract,
    "renderer": scans.RendererContract,
    "aligner": learners.AlignerContract,
    "decomposer": learners.DecomposerContract,
    "descriptor": learners.DescriptorContract,
    "classifier": learners.ClassifierContract,
    "animator": shapes.AnimatorContract,
    "measurement": measurements.MeasurementContract,
    "metric": studies.MetricContract,
    "study": studies.StudyContract,
}
_PREREQUISITE_CHECK = "returns"


@attrs.frozen
class CheckResult:
    """The result of one check.

    Attributes:
        check: The name of the check.
        status: "passed", "failed" or "skipped".
        detail: The verified property, the violation, or the reason for skipping.
    """

    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


@attrs.frozen
class CheckReport:
    """The `results` of the checks of one component."""

    results: tuple[CheckResult, ...]

    def get_check_names(self, status: str) -> list[str]:
        """Return the names of the checks that have `status`."""
        return [result.check for result in self.results if result.status == status]

    @property
    def passed(self) -> bool:
        """Whether no check failed and the return value was checked."""
        has_failures = bool(self.get_check_names("failed"))
        return _PREREQUISITE_CHECK in self.get_check_names("passed") and not has_failures

    @property
    def summary(self) -> str:
        """The count of checks for each status, as one line."""
        counts = ", ".join(
            f"{len(self.get_check_names(status))} {status}"
            for status in ("passed", "failed", "skipped")
        )
        if _PREREQUISITE_CHECK in self.get_check_names("skipped"):
            return f"{counts}; not a pass, as '{_PREREQUISITE_CHECK}' was skipped"
        return counts

    def assert_passed(self) -> None:
        """Raise `AssertionError` unless `passed` is true. Warn about each skipped check."""
        lines = [
            f"{result.check} {result.status}: {result.detail}"
            for result in self.results
            if result.status != "passed"
        ]
        if not self.passed:
            raise AssertionError("\n".join([self.summary, *lines]))
        for line in lines:
            warnings.warn(line, stacklevel=2)


def list_checks(kind: str) -> dict[str, str]:
    """Return the description of each check of `kind`, by name."""
    check_kind(kind)
    return _describe_checks(_CONTRACTS[kind])


def _describe_checks(contract: type[Contract]) -> dict[str, str]:
    names = dict.fromkeys(name for base in reversed(contract.__mro__) for name in vars(base))
    return {
        name.removeprefix("check_").replace("_", "-"): inspect.getdoc(getattr(contract, name)) or ""
        for name in names
        if name.startswith("check_")
    }


def check(kind: str, component: object, skip: Iterable[str] = ()) -> CheckReport:
    """Run the checks of `kind` on `component`, and return the report.

    `component` is an instance, a name, "my_file.py:MyClass" or a table with `use`. The checks named
    in `skip` are reported as skipped. If FEXFRAME_DEBUG is set, unexpected exceptions propagate.
    """
    check_kind(kind)
    if kind == "study" and isinstance(component, str | Mapping):
        table = {"use": component} if isinstance(component, str) else component
        component = {"dataset": studies.STUDY_DATASET, **table}
    instance: object = structure_options(component, KINDS[kind], kind)
    is_eye_finder = kind == "landmarker" and isinstance(instance, EyeFinder)
    contract = (scans.EyeFinderContract if is_eye_finder else _CONTRACTS[kind])(kind, instance)
    descriptions, skipped_names = _describe_checks(type(contract)), set(skip)
    for name in skipped_names - descriptions.keys():
        raise ConfigError(
            f"{PLURALS[kind]} have no check '{name}'; {format_suggestion(name, descriptions)}"
        )
    results: list[CheckResult] = []
    for name, description in descriptions.items():
        if name in skipped_names:
            results.append(CheckResult(name, "skipped", "on request"))
        elif results and results[0].status == "failed":
            results.append(
                CheckResult(name, "skipped", f"requires '{_PREREQUISITE_CHECK}' to pass")
            )
        else:
            results.append(_run_check(contract, name, description))
    return CheckReport(tuple(results))


def _run_check(contract: Contract, name: str, description: str) -> CheckResult:
    try:
        getattr(contract, f"check_{name.replace('-', '_')}")()
    except CheckSkipped as reason:
        return CheckResult(name, "skipped", str(reason))
    except ContractViolation as violation:
        return CheckResult(name, "failed", str(violation))
    except Exception as error:
        if os.environ.get("FEXFRAME_DEBUG"):
            raise
        return CheckResult(name, "failed", format_error(error))
    return CheckResult(name, "passed", description)

"""The values that a study returns to the runner."""

from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, Self

import attrs

from fexframe.cache import Cache
from fexframe.data.trials import Trials
from fexframe.matching.plan import MatchPlan
from fexframe.report.page import Section


@attrs.frozen
class ResultRow:
    """One row of `results.csv`. Rates are fractions; a `value` of None means "not run"."""

    variant: str
    metric: str
    value: float | None
    ci_low: float | None = None
    ci_high: float | None = None


@attrs.frozen(eq=False)
class VariantResult:
    """The result of one variant of a study.

    Attributes:
        trials: The table that the metrics are computed from.
        sections: Report sections about this variant.
        notes: Caveats for the top of the report.
        failures: One line for each scan that failed.
        cpu_seconds: The CPU time for each scan; the report shows the median.
        suspect_ids: The scans with a suspect match; None if no scan was matched.
        details: Any value that the study's own `build_sections` needs.
    """

    trials: Trials
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    failures: Sequence[str] = ()
    cpu_seconds: Sequence[float] = ()
    suspect_ids: Set[str] | None = None
    details: Any = None


@attrs.frozen(kw_only=True)
class StudyResult:
    """The result of all variants of a study.

    Attributes:
        title: The title of the report.
        results: The rows of `results.csv`.
        sections: The sections of the report.
        notes: Caveats for the top of the report, such as a reduced protocol.
        files: Further outputs, such as splits and scores, by path within the output directory.
        failures: One line for each scan, variant or metric that failed.
        suspect_ids: The scans with a suspect match; None if no scan was matched.
    """

    title: str
    results: Sequence[ResultRow]
    sections: Sequence[Section]
    notes: Sequence[str] = ()
    files: Mapping[str, bytes | str] = attrs.Factory(dict)
    failures: Sequence[str] = ()
    suspect_ids: Set[str] | None = None


@attrs.frozen
class WorkEstimate:
    """A variant's scan count, and the keys of the matches or detections that are not cached."""

    scan_count: int
    pending_keys: Set[Hashable]

    @classmethod
    def from_plan(cls, plan: MatchPlan, cache: Cache) -> Self:
        """Return the estimate for the matches of `plan` that `cache` lacks."""
        return cls(len(plan.records), plan.find_pending_keys(cache))

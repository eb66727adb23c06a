"""Runs the measurement plugins on a batch of scans, with memory independent of the scan count."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from fexframe.cache import make_cache_key
from fexframe.data import Record
from fexframe.digests import digest
from fexframe.errors import ConfigError, Failure, format_suggestion
from fexframe.io.names import normalise_name
from fexframe.io.visits import get_visit
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import ScanFailure
from fexframe.morphometrics.loading import build_label_row
from fexframe.morphometrics.matched_scans import MatchedScan, SubjectMatches, iterate_subjects
from fexframe.morphometrics.measuring.reference import ReferenceGroup
from fexframe.morphometrics.measuring.settings import MeasureSettings
from fexframe.morphometrics.measuring.task import MeasureMethod, SubjectTask
from fexframe.morphometrics.measuring.validation import (
    compute_validated_measurement,
    compute_validated_summary,
)
from fexframe.morphometrics.point_sets import build_standard_points
from fexframe.morphometrics.point_sets.placement import place_points
from fexframe.morphometrics.quantities import MeasuredFace, Quantity
from fexframe.workers import Runtime
from fexframe.workers.cached_map import CacheEntry, map_cached

_SCANS_PER_BATCH = 128


@attrs.frozen(eq=False)
class SubjectOutput:
    """One subject's `matches`, `failures`, and the `entry` of their task; None if none matched."""

    matches: Sequence[MatchedScan]
    failures: Sequence[ScanFailure]
    entry: CacheEntry | None

    def list_scans(self) -> list[tuple[MatchedScan, CacheEntry]]:
        """Return each match with its part of `entry`."""
        return list(zip(self.matches, self.entry["scans"], strict=True)) if self.entry else []


def build_method(plan: MatchPlan, settings: MeasureSettings, runtime: Runtime) -> MeasureMethod:
    point_set = build_standard_points(plan.template)
    if settings.points:
        point_set = point_set.merge(
            place_points(settings.points, settings.placed_on, plan, runtime)
        )
    elif settings.placed_on:
        raise ConfigError(f"placed_on is '{settings.placed_on}', but points names no file")
    visits_by_subject = defaultdict(set)
    for record in plan.records:
        if visit := get_visit(record):
            visits_by_subject[record.subject].add(visit)
    visits = set().union(*visits_by_subject.values())
    baseline = None if settings.baseline is None else normalise_name(str(settings.baseline))
    if baseline is not None and baseline not in visits:
        hint = format_suggestion(baseline, visits) if visits else "no scan has a visit"
        raise ConfigError(f"baseline must be a visit, not '{settings.baseline}'; {hint}")
    has_visits = any(len(labels) > 1 for labels in visits_by_subject.values())
    measurements = settings.list_measurements()
    return MeasureMethod(
        plan.template, point_set, measurements, settings.scales, baseline, has_visits
    )


def list_quantities(method: MeasureMethod) -> dict[str, Quantity]:
    """Return the quantities of the template itself, so that a bad setting fails before any work."""
    template = method.template
    valid = np.ones(len(template.vertices), bool)
    neutral = MeasuredFace.from_vertices(template, template.vertices, valid, method.point_set)
    expression_face = attrs.evolve(neutral, is_neutral=False, neutral=neutral)
    quantities: dict[str, Quantity] = {}
    map_names = set()
    for measurement in method.measurements:
        new_quantities: dict[str, Quantity] = {}
        for face in (expression_face, neutral):
            results, maps = compute_validated_measurement(
                measurement, attrs.evolve(face, baseline=face)
            )
            new_quantities |= {quantity.name: quantity for quantity in results}
            map_names |= {item.name for item in maps}
        summary = compute_validated_summary(measurement, [quantities | new_quantities])
        new_quantities |= {quantity.name: quantity for quantity in summary}
        if repeated_names := quantities.keys() & new_quantities.keys():
            raise ConfigError(f"two measurements have the name '{min(repeated_names)}'; rename one")
        quantities |= new_quantities
    for name in method.scales.keys() - map_names:
        raise ConfigError(f"scales has no map '{name}'; {format_suggestion(name, map_names)}")
    return quantities


def run_subjects(
    plan: MatchPlan,
    method: MeasureMethod,
    reference: ReferenceGroup | None,
    runtime: Runtime,
    label: str,
) -> Iterator[SubjectOutput]:
    """Yield the output of each subject of `plan`, in order, with progress under `label`."""
    method_key = make_cache_key("measure", attrs.evolve(method, template=method.template.digest))  # type: ignore[arg-type]
    subjects, increment_progress = iterate_subjects(plan, runtime), None
    while batch := _read_next_batch(subjects):
        increment_progress = increment_progress or runtime.create_counter(label, len(plan.records))
        tasks = [
            SubjectTask(
                method,
                matches,
                {failure.record.id: failure.reason for failure in failures},
                [reference.compute_norms(_build_labels(m.record)) for m in matches]
                if reference
                else [],
            )
            for matches, failures in batch
            if matches
        ]
        keys = [digest(method_key, task.compute_digest()) for task in tasks]
        entries = map_cached(runtime, SubjectTask.run, tasks, keys)
        for matches, failures in batch:
            entry = next(entries) if matches else None
            for _ in itertools.chain(matches, failures):
                increment_progress()
            if isinstance(entry, Failure):
                failures += [ScanFailure(entry.reason, match.record) for match in matches]
                yield SubjectOutput([], failures, None)
            else:
                yield SubjectOutput(matches, failures, entry)
        next(entries, None)  # releases the workers


def _build_labels(record: Record) -> dict[str, object]:
    return build_label_row(record, "", "", None)


def _read_next_batch(subjects: Iterator[SubjectMatches]) -> list[SubjectMatches]:
    batch, scan_count = [], 0
    while scan_count < _SCANS_PER_BATCH and (subject := next(subjects, None)):
        batch.append(subject)
        scan_count += len(subject[0])
    return batch

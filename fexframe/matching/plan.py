"""Schedules the two-step matching of paper A for a dataset, with caching and workers."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

import attrs

from fexframe.cache import Cache, make_matching_key
from fexframe.data import Record, Registered, Template
from fexframe.data.duplicates import find_cross_subject_duplicates
from fexframe.errors import Failure, FexframeError
from fexframe.geometry.units import get_declared_unit
from fexframe.matching.job import MatchJob, load_registered
from fexframe.matching.landmark_cache import create_cached_landmarker, make_landmarker_key
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.scan_loading import get_supplied_landmarks
from fexframe.matching.settings import MatchSettings, extract_match_settings
from fexframe.matching.sources import group_by_subject, split_by_source
from fexframe.matching.template_selection import load_stored_support, select_template
from fexframe.workers import Runtime
from fexframe.workers.cached_map import map_cached

# Batching bounds the memory use for any number of subjects.
_SUBJECTS_PER_BATCH = 64

type _Digests = Mapping[Record, str | ScanFailure]


@attrs.frozen(eq=False, slots=False)
class MatchPlan:
    """The `records` to match, and the `settings` to match them with."""

    records: Sequence[Record]
    settings: MatchSettings = attrs.field(factory=MatchSettings, converter=extract_match_settings)

    @cached_property
    def template(self) -> Template:
        """Return the configured template, or that of records already in correspondence."""
        return select_template(self.records, self.settings)

    @cached_property
    def key(self) -> str:
        """Return a cache key of the template and of the settings that affect every match."""
        options = attrs.evolve(
            self.settings, template=None, landmarks="supplied", strategy="two-step"
        )
        return make_matching_key("matching", options, self.template.digest)

    def run(self, runtime: Runtime) -> Iterator[Match | ScanFailure]:
        """Yield a result for each record, in any order; `runtime` caches all but failures."""
        advance_progress = runtime.create_counter("Matching", len(self.records))
        groups, digests = self._group_records(), self._compute_digests()
        warnings = _collect_input_warnings(digests)
        for start in range(0, len(groups), _SUBJECTS_PER_BATCH):
            batch = groups[start : start + _SUBJECTS_PER_BATCH]
            for result in self._run_groups(batch, digests, runtime):
                advance_progress()
                if isinstance(result, Match) and result.record.id in warnings:
                    result = attrs.evolve(result, reason=warnings[result.record.id])
                yield result

    def find_pending_keys(self, cache: Cache) -> set[Hashable]:
        """Return a key for each match that `cache` lacks; plans that share a match share it."""
        digests = self._compute_digests()

        def iterate_pending_keys(
            records: list[Record],
            source_record: Record | None,
            source: Match | None,
            path: Hashable,
        ) -> Iterator[Hashable]:
            # A pending source has no `Match`, so `path` lists the keys of a job's sources.
            for record, *dependents in split_by_source(records, source_record):
                job = self._build_job(record, digests[record], source, cache)
                if isinstance(job, ScanFailure):
                    yield from iterate_pending_keys(dependents, source_record, source, path)
                    continue
                entry = None if source_record and not source else cache.get(job.key)
                if entry is None:
                    yield job.key, path
                match = (
                    Match.from_cache_entry(record, job.key, entry) if entry and dependents else None
                )
                yield from iterate_pending_keys(dependents, record, match, (job.key, path))

        return {
            key
            for group in self._group_records()
            for key in iterate_pending_keys(group, None, None, None)
        }

    def load_registered(self, match: Match) -> Registered:
        """Return `match` with its reloaded scan, upright and normalised to adult size."""
        return load_registered(match, self.settings, self.template)

    @cached_property
    def _landmarker_key(self) -> str:
        return make_landmarker_key(self.settings)

    def _compute_digests(self) -> _Digests:
        digests: dict[Record, str | ScanFailure] = {}
        for record in self.records:
            if record.failed_earlier:
                digests[record] = ScanFailure(
                    record.tags.get("reason") or "its match failed", record
                )
                continue
            try:
                digests[record] = record.scan.digest()
            except (FexframeError, OSError) as error:
                digests[record] = ScanFailure.from_error(error, record=record)
        return digests

    def _group_records(self) -> list[list[Record]]:
        """Return each subject's records, sorted by their suitability as the source."""
        if self.settings.strategy == "one-step":
            return [[record] for record in sorted(self.records, key=lambda record: record.id)]
        return group_by_subject(self.records)

    def _run_groups(
        self, groups: list[list[Record]], digests: _Digests, runtime: Runtime
    ) -> Iterator[Match | ScanFailure]:
        """Match `groups` in rounds: each round's matches are the sources of the next."""
        pending_groups: list[tuple[list[Record], Match | None]] = [
            (group, None) for group in groups
        ]
        while pending_groups:
            chains = {
                record: (dependents, source)
                for records, source in pending_groups
                for record, *dependents in split_by_source(
                    records, source.record if source else None
                )
            }
            pairs, pending_groups = [(record, source) for record, (_, source) in chains.items()], []
            for result in self._run_jobs(pairs, digests, runtime):
                dependents, source = chains[result.record]
                if isinstance(result, Match):
                    # After a failure, the dependents keep the previous source instead.
                    source = result = _inherit_warning(result, source)
                if dependents:
                    pending_groups.append((dependents, source))
                yield result

    def _run_jobs(
        self, pairs: list[tuple[Record, Match | None]], digests: _Digests, runtime: Runtime
    ) -> Iterator[Match | ScanFailure]:
        jobs_or_failures = [
            self._build_job(record, digests[record], source, runtime.cache)
            for record, source in pairs
        ]
        yield from (failure for failure in jobs_or_failures if isinstance(failure, ScanFailure))
        jobs = [job for job in jobs_or_failures if isinstance(job, MatchJob)]
        entries = map_cached(runtime, MatchJob.run, jobs, [job.key for job in jobs])
        for job, entry in zip(jobs, entries, strict=True):
            if isinstance(entry, Failure):
                yield ScanFailure(entry.reason, job.record, error_type=entry.error_type)
            else:
                yield Match.from_cache_entry(job.record, job.key, entry)

    def _build_job(
        self, record: Record, scan_digest: str | ScanFailure, source: Match | None, cache: Cache
    ) -> MatchJob | ScanFailure:
        if isinstance(scan_digest, ScanFailure):
            return scan_digest
        plan_key = self.key
        try:
            unit = get_declared_unit(record, self.settings.unit)
            landmarks = get_supplied_landmarks(record, self.settings)
            inputs = scan_digest, landmarks, load_stored_support(record), unit and unit.to_columns()
        except (FexframeError, OSError) as error:
            return ScanFailure.from_error(error, record=record)
        key = make_matching_key(plan_key, inputs, record.in_correspondence, source and source.key)
        landmarker = create_cached_landmarker(
            record, scan_digest, self.settings, self._landmarker_key, cache
        )
        return MatchJob(record, scan_digest, key, source, self.settings, self.template, landmarker)


def _collect_input_warnings(digests: _Digests) -> dict[str, str]:
    """Return warnings by scan id. They depend on labels, so they are not cached."""
    warnings, records = {}, sorted(digests, key=lambda record: record.id)
    for record in records:
        if record.in_correspondence and record.tags.get("status") == "suspect":
            warnings[record.id] = record.tags.get("reason") or "its earlier match was suspect"
    valid_digests = {
        record: value for record in records if isinstance(value := digests[record], str)
    }
    for record, duplicate in find_cross_subject_duplicates(valid_digests):
        warnings[record.id] = (
            f"it is the same scan as {duplicate.id}, who is listed as another person"
        )
    return warnings


def _inherit_warning(match: Match, source: Match | None) -> Match:
    if source and source.reason and not match.reason and not match.record.in_correspondence:
        return attrs.evolve(match, reason=f"its source scan {source.record.id} is suspect")
    return match

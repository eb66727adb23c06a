"""Converts biometric samples to descriptor inputs, using the cache and the workers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import attrs

from fexframe.data import Array, Image, Sample, Template
from fexframe.errors import Failure
from fexframe.geometry.anchors import transfer_landmarks
from fexframe.kinds import EyeFinder, Needs
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.settings import MatchSettings
from fexframe.recognition.rendering import (
    RenderJob,
    RenderRequest,
    RenderResult,
    Stage,
    list_render_requests,
)
from fexframe.recognition.samples import BiometricSample
from fexframe.recognition.settings import Simulation
from fexframe.studies.head_quality import HeadQuality
from fexframe.workers import Runtime
from fexframe.workers.cached_map import CacheEntry, map_cached_parts

NO_COLOUR = "the scan has no colour"


@attrs.frozen(eq=False, slots=False)
class PreprocessedSample:
    """The descriptor inputs that were computed from one biometric sample.

    Attributes:
        source: The scan or photograph.
        needs: The requested inputs.
        has_simulation: Whether simulated samples were requested.
        results: The result of each render request.
        match: The scan's match; None unless shape or simulation required one.
        template: The template of `match`.
    """

    source: BiometricSample
    needs: Needs
    has_simulation: bool
    results: Mapping[RenderRequest, RenderResult]
    match: Match | ScanFailure | None
    template: Template | None

    def restrict_to(self, needs: Needs) -> Self:
        """Return the sample as if only `needs` had been requested."""
        match = self.match if needs.shape or self.has_simulation else None
        simulate = self.has_simulation and isinstance(match, Match)
        requests = list_render_requests(self.source, needs, simulate)
        results = {request: self.results[request] for request in requests}
        return attrs.evolve(self, needs=needs, results=results, match=match)

    @cached_property
    def original(self) -> Sample:
        """The descriptor input of the scan or photograph itself."""
        shape = self.match.vertices if self.needs.shape and isinstance(self.match, Match) else None
        return self._build_sample(self._get_outputs("photo", "scan"), shape)

    @cached_property
    def simulated(self) -> list[Sample]:
        """One descriptor input for each simulated expression, pose and light."""
        outputs = self._get_outputs("simulation")
        rows = (dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True))
        return [self._build_sample(row, row.pop(None, None)) for row in rows]

    @property
    def quality(self) -> HeadQuality | None:
        """The distance of the animated head from the scan; None without simulation."""
        fields = self._get_outputs("quality").get(None)
        return HeadQuality(**fields) if fields else None

    @property
    def failure_reasons(self) -> list[str]:
        """The distinct reasons why requested inputs are missing."""
        reasons = [self.match.reason] if isinstance(self.match, ScanFailure) else []
        for result in self.results.values():
            if isinstance(result, Failure):
                reasons.append(result.reason)
            elif "output" not in result:
                reasons.append(NO_COLOUR)
        return list(dict.fromkeys(reasons))

    def sum_cpu_seconds(self, include_simulation: bool) -> float:
        """Return the CPU time of `original`, plus that of `simulated` if `include_simulation`."""
        seconds = {request.stage: entry["seconds"] for request, entry in self._entries.items()}
        total_seconds: float = seconds.get("photo", 0.0) + seconds.get("scan", 0.0)
        if include_simulation:
            total_seconds += seconds.get("simulation", 0.0)
        if isinstance(self.match, Match) and (include_simulation or self.needs.shape):
            total_seconds += self.match.seconds
        return total_seconds

    @cached_property
    def _entries(self) -> dict[RenderRequest, CacheEntry]:
        results = self.results.items()
        return {request: result for request, result in results if not isinstance(result, Failure)}

    def _get_outputs(self, *stages: Stage) -> dict[object, Any]:
        return {
            request.renderer: entry["output"]
            for request, entry in self._entries.items()
            if request.stage in stages and "output" in entry
        }

    def _build_sample(self, images: dict[object, Image], shape: Array | None) -> Sample:
        if shape is None or not isinstance(self.match, Match) or not self.template:
            return Sample(pictures=images)
        return Sample(
            template=self.template,
            shape=shape,
            supported=self.match.supported,
            landmarks=transfer_landmarks(self.template, shape),
            pictures=images,
        )


def build_match_plan(samples: Sequence[BiometricSample], settings: MatchSettings) -> MatchPlan:
    """Return a plan that matches the scans of `samples` with `settings`, always in one step.

    Matching a probe to its subject's neutral scan would leak the true identity.
    """
    records = [sample.record for sample in samples if sample.record]
    return MatchPlan(records, attrs.evolve(settings, strategy="one-step"))


def preprocess_samples(
    samples: Sequence[BiometricSample],
    needs: Needs,
    eye_finder: EyeFinder,
    match_settings: MatchSettings | None,
    runtime: Runtime,
    label: str,
    simulation: Simulation | None = None,
    *,
    isolate_crashes: bool = True,
) -> list[PreprocessedSample]:
    """Return the inputs in `needs` for each of `samples`, in order.

    Args:
        eye_finder: Locates the eyes in photographs that have no eye positions.
        match_settings: For scans, which are matched only for shape or simulation.
        runtime: Supplies the workers and the cache.
        label: The title of the progress bar.
        simulation: The expressions, poses and lights to render from each scan.
        isolate_crashes: If False, a runtime of one job starts no worker process.
    """
    matches: dict[str, Match | ScanFailure] = {}
    template = None
    if any(sample.record for sample in samples):  # avoids loading a matcher for photographs
        plan = build_match_plan(samples, match_settings or MatchSettings())
        match_settings, template = plan.settings, plan.template
        if needs.shape or simulation:
            matches = {result.record.id: result for result in plan.run(runtime)}
    jobs, keys, key_failures = [], [], []
    for sample in samples:
        match = matches.get(sample.id)
        job = RenderJob(sample, match, eye_finder, match_settings, template, simulation)
        simulate = bool(simulation) and isinstance(match, Match)
        requests = list_render_requests(sample, needs, simulate)
        # A worker cannot compute the keys, since it cannot hash the classes of a script.
        job_keys, job_failures = job.compute_keys(requests, runtime.cache)
        jobs.append(job)
        keys.append(job_keys)
        key_failures.append(job_failures)
    job_results = map_cached_parts(
        runtime, RenderJob.run, jobs, keys, label, isolate_crashes=isolate_crashes
    )
    return [
        PreprocessedSample(
            job.sample, needs, bool(simulation), results | failures, job.match, template
        )
        for job, results, failures in zip(jobs, job_results, key_failures, strict=True)
    ]

"""Converts matches to observations. No step depends on a label or on another subject."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from fexframe.cache import make_cache_key
from fexframe.data import Array, Image, Record, Template
from fexframe.digests import digest
from fexframe.errors import Failure, ScanError, format_error
from fexframe.imaging.portraits import render_portraits
from fexframe.kinds import Needs, Renderer
from fexframe.matching.job import load_registered
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.settings import MatchSettings
from fexframe.shape_models.inpainting import inpaint_missing_vertices
from fexframe.workers import Runtime
from fexframe.workers.cached_map import CacheEntry, map_cached


@attrs.frozen(eq=False)
class Observation:
    """One matched scan, before alignment.

    Attributes:
        shape: (n, 3) vertices in millimetres.
        supported: (n,) True where the scan supports the vertex; the others are inpainted.
        neutral: The subject's neutral observation, if there is one.
        images: Portraits by renderer.
    """

    subject: str
    shape: Array
    supported: Array
    neutral: Observation | None = None
    images: Mapping[object, Image] = attrs.Factory(dict)


@attrs.frozen(eq=False)
class ObservationSet:
    """The observations of a match plan.

    Attributes:
        scans: By scan id.
        neutrals: The reference observations, by subject.
        failures: By scan id, the reason why a scan has no observation.
        key: The cache key of the set.
    """

    scans: Mapping[str, Observation]
    neutrals: Mapping[str, Observation]
    failures: Mapping[str, str]
    key: str

    def format_failures(self) -> list[str]:
        """Return one line for each failure, sorted by scan id."""
        return [f"{scan_id}: {reason}" for scan_id, reason in sorted(self.failures.items())]


@attrs.frozen(eq=False)
class LabelledDataset:
    """The `observations` of a study on `template`, None for a failed scan, and their `labels`.

    `key` is the cache key of the observations; an empty key disables caching.
    """

    template: Template
    observations: Sequence[Observation | None]
    labels: Sequence[str]
    key: str = ""

    def select_usable(self) -> tuple[list[Observation], list[str]]:
        """Return the observations and the labels of the scans that did not fail."""
        pairs = zip(self.observations, self.labels, strict=True)
        labels = [label for observation, label in pairs if observation]
        return list(filter(None, self.observations)), labels


def build_observations(
    plan: MatchPlan,
    results: Iterable[Match | ScanFailure],
    scans: Sequence[Record],
    needs: Needs,
    runtime: Runtime,
) -> ObservationSet:
    """Return the observations of `scans`, with the neutrals and images that `needs` requires.

    `results` are those of `plan`, whose neutral records outside `scans` are the references.
    `runtime` renders the images, and caches them and the inpainted vertices.
    """
    results = sorted(results, key=lambda result: result.record.id)
    matches = {result.record.id: result for result in results if isinstance(result, Match)}
    failures = {item.record.id: item.reason for item in results if isinstance(item, ScanFailure)}
    scan_ids = {record.id for record in scans}
    match_keys = [
        (scan_id, match.key, match.record.subject, match.record.is_neutral)
        for scan_id, match in matches.items()
    ]
    inpainting_key = make_cache_key(
        "inpainted vertices", digest(match_keys, sorted(scan_ids)), needs.neutral
    )
    inpainted_vertices: dict[str, Array] = runtime.cache.get(inpainting_key) or {}
    cached_count = len(inpainted_vertices)

    def build_observation(match: Match, reference: Observation | None) -> Observation:
        valid_mask = match.supported & reference.supported if reference else match.supported
        shape = match.vertices.astype(np.float32)
        if not valid_mask.all():
            if match.record.id not in inpainted_vertices:
                reference_shape = reference.shape if reference else plan.template.vertices
                inpainted_vertices[match.record.id] = inpaint_missing_vertices(
                    match.vertices,
                    valid_mask,
                    reference_shape,
                    plan.template,
                    rigid=bool(reference),
                )[~valid_mask].astype(np.float32)
            shape[~valid_mask] = inpainted_vertices[match.record.id]
        return Observation(match.record.subject, shape, valid_mask)

    neutrals: dict[str, Observation] = {}
    for scan_id, match in matches.items():
        subject = match.record.subject
        if match.record.is_neutral and scan_id not in scan_ids and subject not in neutrals:
            try:
                neutrals[subject] = build_observation(match, None)
            except ScanError as error:
                failures[scan_id] = format_error(error)
    scan_matches = [matches[record.id] for record in scans if record.id in matches]
    image_sets = _render_images(plan, scan_matches, needs.pictures, runtime)
    observations = {}
    for match, images in zip(scan_matches, image_sets, strict=True):
        neutral = neutrals.get(match.record.subject)
        try:
            if isinstance(images, Failure):
                raise ScanError(images.reason)
            if needs.neutral and neutral is None:
                raise ScanError(f"subject '{match.record.subject}' has no usable neutral scan")
            observation = build_observation(match, neutral if needs.neutral else None)
        except ScanError as error:
            failures[match.record.id] = format_error(error)
        else:
            observations[match.record.id] = attrs.evolve(
                observation, neutral=neutral, images=images
            )
    if len(inpainted_vertices) > cached_count:
        runtime.cache.put(inpainting_key, inpainted_vertices)
    key = make_cache_key(
        "observations", digest(match_keys, list(observations)), needs.neutral, needs.pictures
    )
    return ObservationSet(observations, neutrals, failures, key)


def _render_images(
    plan: MatchPlan, matches: Sequence[Match], renderers: Sequence[Renderer], runtime: Runtime
) -> list[dict[object, Image] | Failure]:
    """Return the portraits of each of `matches`, by renderer."""
    if not renderers:
        return [{} for _ in matches]
    keys = [make_cache_key("portraits", match.key, renderers) for match in matches]
    render_match = functools.partial(_render_match, plan.settings, plan.template, renderers)
    return [
        entry if isinstance(entry, Failure) else dict(zip(renderers, entry["images"], strict=True))
        for entry in map_cached(runtime, render_match, matches, keys, "Rendering")
    ]


def _render_match(
    settings: MatchSettings, template: Template, renderers: Sequence[Renderer], match: Match
) -> CacheEntry:
    images = render_portraits(load_registered(match, settings, template).face, renderers)
    return {"images": [images[renderer] for renderer in renderers]}

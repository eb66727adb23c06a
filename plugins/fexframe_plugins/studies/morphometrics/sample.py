"""Selects the scans and the vertices to analyse, and superimposes them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from fexframe.data import Array, Record
from fexframe.errors import FexframeError
from fexframe.io import get_visit, sort_visits
from fexframe.morphometrics import AlignedMatches, Atlas, build_atlas
from fexframe.stats import compute_centroid_sizes, superimpose_shapes
from fexframe_plugins.studies.morphometrics.settings import MorphometricsSettings
from fexframe_plugins.studies.morphometrics.variables import Model

_MIN_SCAN_COVERAGE = 0.75
_MIN_REGION_COVERAGE = 0.25
_MIRROR_SIGNS = np.array([-1.0, 1.0, 1.0])


@attrs.frozen(eq=False, slots=False)
class Sample:
    """The analysed scans.

    Attributes:
        indices: (scans,) their rows in `matches`.
        mask: (n,) the analysed vertices.
        exclusions: By id, the reason that a matched scan of the expressions is not analysed.
    """

    matches: AlignedMatches
    settings: MorphometricsSettings
    indices: Array
    mask: Array
    exclusions: Mapping[str, str]

    @cached_property
    def records(self) -> list[Record]:
        return [self.matches.records[index] for index in self.indices]

    @property
    def atlas(self) -> Atlas:
        return build_atlas(self.matches.template)

    @cached_property
    def has_millimetres(self) -> bool:
        return bool(self.matches.has_millimetres[self.indices].all())

    @property
    def length_unit(self) -> str:
        """The unit of maps and of other lengths."""
        return "mm" if self.has_millimetres else "% of face radius"

    @cached_property
    def sizes(self) -> Array:
        """(scans,) centroid sizes; in millimetres only where the scan's unit is known."""
        return self.compute_sizes(self.indices, self.mask)

    @cached_property
    def unit_length(self) -> float:
        """The length, in `length_unit`, of one unit of `coordinates`."""
        return self.compute_unit_length(self.mask)

    @cached_property
    def coordinates(self) -> Array:
        """The (scans, analysed vertices, 3) response."""
        return self.superimpose(self.read_vectors(self.indices, self.mask), self.mask)

    def compute_sizes(self, indices: Array, mask: Array) -> Array:
        return compute_centroid_sizes(self.matches.vertices[np.ix_(indices, mask)])

    def compute_unit_length(self, mask: Array) -> float:
        """Return `unit_length` for a superimposition of the vertices in `mask`."""
        if self.settings.response != "shape":
            return 1.0
        if self.has_millimetres:
            return float(self.compute_sizes(self.indices, mask).mean())
        return float(100 * np.sqrt(mask.sum()))

    def read_vectors(self, indices: Array, mask: Array, *, mirrored: bool = False) -> Array:
        """Return the skull-aligned positions or movements of the rows `indices` of `matches`."""
        vectors = np.empty((len(indices), mask.sum(), 3))
        for row, index in zip(vectors, indices, strict=True):
            values = self.matches.vertices[index]
            if self.settings.response == "movement":
                values = values - self.matches.vertices[self.matches.neutral_indices[index]]
            row[:] = (self.atlas.swap_sides(values) * _MIRROR_SIGNS if mirrored else values)[mask]
        return vectors

    def superimpose(self, vectors: Array, mask: Array) -> Array:
        if self.settings.response == "movement":
            return vectors
        reference = self.matches.template.vertices[mask]
        return superimpose_shapes(vectors, reference, scale=self.settings.response == "shape")

    def expand_values(self, values: Array, mask: Array | None = None) -> Array:
        """Return the `values` of the vertices in `mask` for all vertices, with NaN elsewhere."""
        mask = self.mask if mask is None else mask
        expanded_values = np.full((len(mask), *values.shape[1:]), np.nan)
        expanded_values[mask] = values
        return expanded_values

    def group_repeats(self, *, prefer_repeated: bool) -> list[list[int]]:
        """Return one list of repeat scans for each subject, as indices into `records`.

        It is that of the first expression at the earliest visit, or with `prefer_repeated` at the
        earliest that has several scans.
        """
        groups: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
        ranks = _rank_visits(self.records, self.settings)
        order = sorted(range(len(self.records)), key=lambda i: ranks[get_visit(self.records[i])])
        for index in order:
            if (record := self.records[index]).expression == self.settings.expressions[0]:
                key = ranks[get_visit(record)], record.intensity, record.tags.get("frame")
                groups[record.subject][key].append(index)
        return [
            max(groups[subject].values(), key=lambda group: prefer_repeated and len(group) > 1)
            for subject in sorted(groups)
        ]


def select_sample(matches: AlignedMatches, model: Model, settings: MorphometricsSettings) -> Sample:
    """Return the scans of `matches` that have every value, and the vertices that they cover."""
    atlas, has_millimetres = build_atlas(matches.template), matches.has_millimetres
    region = np.any([atlas.regions[name] for name in settings.regions], axis=0)
    is_movement, valid = settings.response == "movement", matches.valid
    is_suspect = matches.columns["status"] == "suspect"
    if is_movement:
        neutrals = matches.neutral_indices
        valid, is_suspect = valid & valid[neutrals], is_suspect | is_suspect[neutrals]
        has_millimetres = has_millimetres & has_millimetres[neutrals]
    candidates = [i for i, r in enumerate(matches.records) if r.expression in settings.expressions]
    if not candidates:
        raise FexframeError(f"no scan of the expressions {list(settings.expressions)} has a match")
    majority_valid_areas = atlas.areas * (region & (valid[candidates].mean(0) >= 0.5))

    def find_exclusion_reason(index: int) -> str:
        if columns := model.find_missing_columns(matches.records[index]):
            return f"it has no value for {', '.join(columns)}"
        if is_movement and matches.neutral_indices[index] < 0:
            return "there is no matched neutral scan of the same subject and visit"
        if settings.exclude_suspect and is_suspect[index]:
            return "its match is suspect"
        if not has_millimetres[index] and (settings.response != "shape" or model.uses_size):
            return "its unit is unknown, and the model needs millimetres"
        if majority_valid_areas @ valid[index] < _MIN_SCAN_COVERAGE * majority_valid_areas.sum():
            return f"over {1 - _MIN_SCAN_COVERAGE:.0%} of the regions was not scanned"
        return ""

    reasons = {index: find_exclusion_reason(index) for index in candidates}
    eligible_records = {index: matches.records[index] for index in candidates if not reasons[index]}
    reasons |= dict.fromkeys(
        _find_later_visits(eligible_records, model, settings),
        "it is a later visit, and no term distinguishes it from the first",
    )
    exclusions = {matches.records[index].id: text for index, text in reasons.items() if text}
    if not (indices := [index for index in candidates if not reasons[index]]):
        raise FexframeError(f"no scan can be analysed; {format_exclusions(exclusions)}")
    groups = defaultdict(list, {("", ""): indices})
    for name, variable in model.variables.items():
        for index in indices if variable.levels else ():
            groups[name, str(variable.values[matches.records[index].id])].append(index)
    missing_fractions = np.max([np.mean(~valid[rows], axis=0) for rows in groups.values()], axis=0)
    mask = region & (missing_fractions <= settings.max_interpolated)
    if atlas.areas @ mask <= _MIN_REGION_COVERAGE * (atlas.areas @ region):
        raise FexframeError(
            f"over {1 - _MIN_REGION_COVERAGE:.0%} of regions = {list(settings.regions)} was not "
            f"scanned in more than max_interpolated = {settings.max_interpolated:g} of the scans"
        )
    return Sample(matches, settings, np.array(indices), mask, exclusions)


def format_exclusions(exclusions: Mapping[str, str]) -> str:
    counts = Counter(exclusions.values())
    return "scans excluded: " + "; ".join(f"{n} because {text}" for text, n in counts.items())


def _rank_visits(records: Iterable[Record], settings: MorphometricsSettings) -> dict[str, int]:
    visits = sort_visits(map(get_visit, records))
    if not settings.visits_are_repeats and visits != sort_visits(visits, day_first=False):
        raise FexframeError(
            f"the order of visit dates such as '{visits[-1]}' is ambiguous; write YYYY-MM-DD"
        )
    return {visit: 0 if settings.visits_are_repeats else rank for rank, visit in enumerate(visits)}


def _find_later_visits(
    records: Mapping[int, Record], model: Model, settings: MorphometricsSettings
) -> Sequence[int]:
    """Return the indices of `records` after each observation's first visit, to be excluded."""
    ranks, groups = _rank_visits(records.values(), settings), defaultdict(list)
    for index, record in records.items():
        key = record.subject, *(item.values[record.id] for item in model.variables.values())
        groups[key].append((ranks[get_visit(record)], index))
    return [index for group in groups.values() for rank, index in group if rank > min(group)[0]]

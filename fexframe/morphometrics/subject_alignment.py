"""Pairs the scans of one subject with their neutrals, and puts all in one frame."""

from collections.abc import Sequence

import attrs

from fexframe.data import Array, Template
from fexframe.geometry.transforms import fit_similarity
from fexframe.io.visits import get_visit, sort_visits
from fexframe.morphometrics.alignment import fit_head_frame, fit_skull_transform
from fexframe.morphometrics.atlas import build_atlas
from fexframe.morphometrics.matched_scans import MatchedScan


@attrs.frozen(eq=False)
class AlignedScan:
    """A `match` with (n, 3) aligned `vertices`, in millimetres if its unit is known.

    `neutral_index` is the index, among the subject's scans, of the neutral scan of the same
    visit. It is None if there is none.
    """

    match: MatchedScan
    vertices: Array
    neutral_index: int | None


def align_subject(matches: Sequence[MatchedScan], template: Template) -> list[AlignedScan]:
    """Return one subject's `matches` in the head frame of their first neutral scan, in order.

    Each scan's skull is superimposed on the neutral of its visit, and that on the first neutral.
    """
    visits = sort_visits(get_visit(match.record) for match in matches)
    neutral_indices = [_select_neutral(match, matches) for match in matches]
    order = sorted(
        range(len(matches)),
        key=lambda index: (
            neutral_indices[index] != index,
            matches[index].unit.millimetres is None,
            visits.index(get_visit(matches[index].record)),
        ),
    )
    aligned_scans: dict[int, AlignedScan] = {}
    for index in order:
        match, neutral_index = matches[index], neutral_indices[index]
        vertices = _convert_to_millimetres(match, template)
        if not aligned_scans:
            transform = fit_head_frame(vertices, match.valid, template)
        else:
            has_reference = neutral_index is not None and neutral_index != index
            reference = (
                aligned_scans[neutral_index or 0] if has_reference else aligned_scans[order[0]]
            )
            valid = match.valid & reference.match.valid
            is_scale_free = not (match.unit.millimetres and reference.match.unit.millimetres)
            transform = fit_skull_transform(
                vertices, reference.vertices, valid, template, scale=is_scale_free
            )
            if is_scale_free and match.unit.millimetres:  # a true size is never changed
                transform = fit_similarity(vertices, transform(vertices))
        aligned_scans[index] = AlignedScan(match, transform(vertices), neutral_index)
    return [aligned_scans[index] for index in range(len(matches))]


def _select_neutral(match: MatchedScan, matches: Sequence[MatchedScan]) -> int | None:
    """Prefer a neutral of the same sequence, then one that is not suspect, then the first.

    A neutral of unknown unit has an arbitrary size, so it cannot give a movement in millimetres.
    """
    visit, sequence = get_visit(match.record), match.record.tags.get("sequence")
    candidates = [
        (other.record.tags.get("sequence") != sequence, bool(other.warning), index)
        for index, other in enumerate(matches)
        if other.record.is_neutral and get_visit(other.record) == visit
        if other.unit.millimetres or not match.unit.millimetres
    ]
    return min(candidates)[-1] if candidates else None


def _convert_to_millimetres(match: MatchedScan, template: Template) -> Array:
    """Return the vertices of `match` in mm, or scaled to `template` if its unit is unknown."""
    if match.unit.millimetres:
        return match.vertices * match.unit.millimetres
    weights = build_atlas(template).skull_weights
    return match.vertices * fit_similarity(match.vertices, template.vertices, weights, None).scale

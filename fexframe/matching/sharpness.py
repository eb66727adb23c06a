"""Paper A's figure 7: one subject's registered textures and their average."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from fexframe.cache import make_cache_key
from fexframe.data import Array, Record, Template
from fexframe.errors import ScanError
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.imaging.texture_baking import bake_texture
from fexframe.io.images import encode_image
from fexframe.matching.job import load_registered
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match
from fexframe.matching.settings import MatchSettings
from fexframe.report.page import ImageGrid, ReportImage, Section
from fexframe.workers import CRASH_REASON, Runtime

_MAX_AVERAGED_COUNT = 7


def select_example_ids(records: Iterable[Record]) -> set[str]:
    """Return the ids of the neutral and strongest scans of the subject with most `records`."""
    ids_by_subject = defaultdict(list)
    for record in sorted(
        records, key=lambda record: (not record.is_neutral, -(record.intensity or 0), record.id)
    ):
        ids_by_subject[record.subject].append(record.id)
    example_subject = max(
        sorted(ids_by_subject), key=lambda subject: len(ids_by_subject[subject]), default=""
    )
    return set(ids_by_subject[example_subject][:_MAX_AVERAGED_COUNT])


def build_sharpness_sections(
    plan: MatchPlan, example_matches: Iterable[Match], runtime: Runtime
) -> list[Section]:
    """Return the section on `example_matches`, or no section if fewer than two have colour."""
    matches = sorted(
        example_matches, key=lambda match: (not match.record.is_neutral, match.record.id)
    )
    # Only colour scans that were matched to a neutral have the `skin` metric.
    source_matches = [
        match for match in matches[:1] if match.record.is_neutral and "skin" not in match.quality
    ]
    matches = source_matches + [match for match in matches if "skin" in match.quality]
    if len(matches) < 2:
        return []
    key = make_cache_key("matched textures", [match.key for match in matches])
    try:
        *jpegs, average = runtime.cache.get_or_compute(
            key, lambda: _render_images(plan, matches, runtime)
        )
    except ScanError as error:
        return [Section("Matched textures", [f"The textures could not be rendered: {error}"])]
    images = [
        ReportImage(jpeg, ".jpg", match.record.id, shows_participant=True)
        for jpeg, match in zip(jpegs, matches, strict=True)
    ]
    images.append(
        ReportImage(average, ".png", "Average", "matched_textures_average", shows_participant=True)
    )
    text = (
        "One subject's textures, each mapped onto the first scan's shape, and their average. "
        "Correspondence errors blur skin details in the average."
    )
    return [Section("Matched textures", [text, ImageGrid(images)])]


def _render_images(plan: MatchPlan, matches: Sequence[Match], runtime: Runtime) -> list[bytes]:
    """Return a JPEG of each match and a PNG of their average, rendered in the workers."""
    render_texture = functools.partial(_render_texture, plan.settings, plan.template, matches[0])
    images = list(runtime.map(render_texture, matches, on_crash=_raise_crash_error))
    average = np.mean(images, 0).round().astype(np.uint8)
    jpegs = [encode_image(image, ".jpg") for image in images]
    return [*jpegs, encode_image(average, ".png")]


def _render_texture(
    settings: MatchSettings, template: Template, shape_match: Match, match: Match
) -> Array:
    mesh = bake_texture(load_registered(match, settings, template), 1024).moved(
        shape_match.vertices
    )
    return render_mesh(mesh, Camera.facing(shape_match.landmarks, (480, 600)), oversample=1)


def _raise_crash_error(match: Match) -> Array:
    raise ScanError(f"{match.record.id}: {CRASH_REASON}")

"""Report sections on matches: status counts, thumbnails, quality metrics, texture sharpness."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator

import attrs

from fexframe.cache import make_cache_key
from fexframe.errors import Failure, FexframeError
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.sharpness import build_sharpness_sections, select_example_ids
from fexframe.matching.thresholds import QUALITY_THRESHOLDS, compute_severity
from fexframe.matching.thumbnail import render_failed_scan
from fexframe.report.page import Block, ImageGrid, ReportImage, Section, Table
from fexframe.workers import CRASH_REASON, Runtime, map_cached

_MAX_THUMBNAIL_COUNT = 48

IMAGES_OMITTED = (
    "Images of participants are omitted. Set show_participants = true in the study file to "
    "include them."
)


@attrs.define
class MatchSummary:
    """Accumulates table rows, and retains only the matches that the report displays.

    Attributes:
        show_participants: Include the scans' thumbnails and the matched textures.
    """

    plan: MatchPlan
    runtime: Runtime
    show_participants: bool = True
    _rows: list[tuple[tuple[int, float, str], list[object]]] = attrs.Factory(list)
    _worst_matches: list[Match] = attrs.Factory(list)
    _failures: list[ScanFailure] = attrs.Factory(list)
    _example_matches: list[Match] = attrs.Factory(list)
    _example_ids: set[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._example_ids = select_example_ids(self.plan.records)

    def add(self, result: Match | ScanFailure) -> None:
        quality = result.quality if isinstance(result, Match) else {}
        row = [
            result.record.id,
            result.status,
            result.reason,
            *map(quality.get, QUALITY_THRESHOLDS),
        ]
        self._rows.append((_get_severity_sort_key(result), list(row)))
        if self.show_participants and isinstance(result, ScanFailure):
            self._failures.append(result)
        if self.show_participants and isinstance(result, Match):
            bisect.insort(self._worst_matches, result, key=_get_severity_sort_key)
            del self._worst_matches[_MAX_THUMBNAIL_COUNT:]
            if result.record.id in self._example_ids:
                self._example_matches.append(result)

    def build_sections(self) -> list[Section]:
        rows = [row for _, row in sorted(self._rows, key=lambda item: item[0])]
        counts = Counter(row[1] for row in rows)
        flagged_rows = [row[:3] for row in rows if row[1] != "ok"]
        blocks: list[Block] = [
            f"Of {len(rows)} scans, {counts['ok']} are ok, {counts['suspect']} suspect and "
            f"{counts['failed']} failed. A suspect match is still written and used.",
            *([Table(["id", "status", "reason"], flagged_rows)] if flagged_rows else []),
            *(self._build_thumbnail_blocks() if self.show_participants else [IMAGES_OMITTED]),
            Table(
                ["id", "status", *QUALITY_THRESHOLDS],
                [row[:2] + row[3:] for row in rows if row[1] != "failed"],
                " ".join(
                    f"{name}: {threshold.description}."
                    for name, threshold in QUALITY_THRESHOLDS.items()
                ),
            ),
        ]
        return [
            Section("Matches", blocks),
            *build_sharpness_sections(self.plan, self._example_matches, self.runtime),
        ]

    def _build_thumbnail_blocks(self) -> list[Block]:
        images = [
            ReportImage(
                match.thumbnail,
                ".jpg",
                f"{match.record.id}: {match.reason or match.status}",
                shows_participant=True,
            )
            for match in self._worst_matches
        ]
        return [
            "The worst come first. Each image shows the scan with the matched upper (green) and "
            "lower (yellow) edges of the lips and lids, and the mesh, blue where unsupported.",
            ImageGrid([*self._render_failures(), *images], is_wide=True),
        ]

    def _render_failures(self) -> Iterator[ReportImage]:
        """Yield an image of each failed scan that can be read."""
        keys: dict[ScanFailure, str] = {}
        for failure in sorted(self._failures, key=_get_severity_sort_key):
            if len(keys) < _MAX_THUMBNAIL_COUNT and failure.reason != CRASH_REASON:
                with contextlib.suppress(FexframeError, OSError):
                    keys[failure] = make_cache_key("failed scan", failure.record.scan.digest())
        records = [failure.record for failure in keys]
        entries = map_cached(self.runtime, render_failed_scan, records, list(keys.values()))
        for failure, entry in zip(keys, entries, strict=True):
            if not isinstance(entry, Failure):
                caption = f"{failure.record.id}: failed: {failure.reason}"
                yield ReportImage(entry["jpeg"], ".jpg", caption, shows_participant=True)


def collect_suspect_ids(results: Iterable[Match | ScanFailure]) -> set[str]:
    """Return the record ids of the `results` whose status is `suspect`."""
    return {result.record.id for result in results if result.status == "suspect"}


def build_match_sections(
    plan: MatchPlan,
    results: Iterable[Match | ScanFailure],
    runtime: Runtime,
    *,
    show_participants: bool,
) -> list[Section]:
    """Return the report sections on the `results` of `plan`, rendered with `runtime`.

    Images of scans are included only if `show_participants` is true.
    """
    summary = MatchSummary(plan, runtime, show_participants)
    for result in results:
        summary.add(result)
    return summary.build_sections()


def _get_severity_sort_key(result: Match | ScanFailure) -> tuple[int, float, str]:
    severity = compute_severity(result.quality) if isinstance(result, Match) else 0
    return ("failed", "suspect", "ok").index(result.status), -severity, result.record.id

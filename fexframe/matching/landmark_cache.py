"""Landmark detection as a separate cached stage, shared by variants and commands."""

import time
from collections.abc import Iterable

import attrs
import numpy as np

from fexframe.cache import Cache, make_matching_key
from fexframe.components.validation import locate_validated_contours
from fexframe.data import LANDMARKS, Landmarks, Mesh, Record, stack_landmarks
from fexframe.errors import FexframeError
from fexframe.kinds import Landmarker
from fexframe.matching.results import ScanFailure
from fexframe.matching.scan_loading import (
    apply_stated_unit,
    preprocess_mesh,
    require_unchanged,
    select_standard_landmarks,
)
from fexframe.matching.settings import MatchSettings, extract_match_settings
from fexframe.workers.cached_map import CacheEntry


def make_landmarker_key(settings: MatchSettings) -> str:
    """Return a key of the parts of `settings` that affect landmark detection."""
    return make_matching_key("landmarks", settings.preprocessors, settings.landmarker)


@attrs.define
class CachedLandmarker:
    """Wraps `landmarker` for one scan, whose landmarks are cached under `key`.

    Attributes:
        saved_seconds: The CPU time that the cache saved, so that costs stay comparable.
    """

    landmarker: Landmarker
    cache: Cache
    key: str
    saved_seconds: float = 0.0
    cached_entry: CacheEntry = attrs.field(init=False, factory=dict)
    new_entry: CacheEntry = attrs.field(init=False, factory=dict)

    def load_cached(self) -> Landmarks | None:
        """Return the 17 landmarks if they are cached."""
        points = self._load_points()
        return points and select_standard_landmarks(points)

    def locate(self, mesh: Mesh) -> Landmarks:
        return select_standard_landmarks(self.locate_with_contours(mesh))

    def locate_with_contours(self, mesh: Mesh) -> Landmarks:
        if cached_points := self._load_points():
            return cached_points
        start_time = time.process_time()
        points = locate_validated_contours(self.landmarker, mesh)
        self.new_entry = {
            "points": stack_landmarks(points),
            "contour_points": {
                name: points[name].tolist() for name in points if name not in LANDMARKS
            },
            "seconds": time.process_time() - start_time,
        }
        return points

    def _load_points(self) -> Landmarks | None:
        if not (entry := self.cache.get(self.key)):
            return None
        self.cached_entry, self.saved_seconds = entry, entry["seconds"]
        contour_points = {name: np.array(point) for name, point in entry["contour_points"].items()}
        return dict(zip(LANDMARKS, entry["points"], strict=True)) | contour_points

    def save_new_entry(self) -> None:
        """Cache the detected landmarks. Call this after `require_unchanged`."""
        if self.new_entry:
            self.cache.put(self.key, self.new_entry)


def create_cached_landmarker(
    record: Record, scan_digest: str, settings: MatchSettings, settings_key: str, cache: Cache
) -> CachedLandmarker:
    """Return the landmarker for `record`; `settings_key` is `make_landmarker_key(settings)`."""
    scan_settings = apply_stated_unit(record, settings)
    if scan_settings is not settings:
        settings_key = make_landmarker_key(scan_settings)
    return CachedLandmarker(
        scan_settings.landmarker, cache, make_matching_key(settings_key, scan_digest)
    )


@attrs.frozen(eq=False)
class LandmarkTask:
    """A worker task that detects the landmarks of `record` without matching it."""

    record: Record
    scan_digest: str
    settings: MatchSettings
    landmarker: CachedLandmarker

    def locate(self, mesh: Mesh) -> Landmarks:
        """Return the landmarks of the preprocessed `mesh`, in its frame and units."""
        points = self.landmarker.locate(preprocess_mesh(mesh, self.settings))
        require_unchanged(self.record, self.scan_digest)
        return points

    def run(self) -> CacheEntry:
        """Return the entry for the landmarker's cache key."""
        self.locate(self.record.scan.mesh())
        return self.landmarker.new_entry or self.landmarker.cached_entry


def build_landmark_tasks(
    records: Iterable[Record], settings: MatchSettings, cache: Cache
) -> tuple[list[LandmarkTask], list[ScanFailure]]:
    """Return tasks for `records` with `settings` and `cache`, and unreadable scans' failures."""
    settings, landmarker_key = extract_match_settings(settings), make_landmarker_key(settings)
    tasks, failures = [], []
    for record in records:
        try:
            scan_digest = record.scan.digest()
        except (FexframeError, OSError) as error:
            failures.append(ScanFailure.from_error(error, record=record))
            continue
        key = make_matching_key(landmarker_key, scan_digest)
        landmarker = CachedLandmarker(settings.landmarker, cache, key)
        tasks.append(LandmarkTask(record, scan_digest, settings, landmarker))
    return tasks, failures

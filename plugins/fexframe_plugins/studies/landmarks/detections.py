"""Runs a landmarker on each scan, and measures its errors against withheld reference landmarks."""

import time
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fexframe.cache import Cache, make_cache_key
from fexframe.data import Face, Landmarks, Record
from fexframe.errors import Failure, format_error
from fexframe.geometry import Camera, normalise_pose, render_mesh, validate_supplied_landmarks
from fexframe.imaging import EYE_CORNERS, compute_eye_centres
from fexframe.io import encode_image, load_template
from fexframe.matching import LandmarkTask, MatchSettings, ScanFailure, build_landmark_tasks
from fexframe.workers import CRASH_REASON, CacheEntry, Runtime, map_cached

_DEFAULT_PUPIL_DISTANCE_MM = 63.0

_GREEN, _MAGENTA = (0, 200, 80), (255, 0, 200)


@attrs.frozen(eq=False)
class Detection:
    """The result of a landmarker on one scan.

    Attributes:
        errors: In mm, for each reference landmark; infinite where the landmarker failed.
        pupil_distance: In mm, between the midpoints of the reference eye corners.
        reason: The cause of a landmarker failure; empty on success.
        seconds: The CPU time of preprocessing and landmarking.
        thumbnail: A JPEG of the scan with the reference and the detected landmarks.
    """

    record: Record
    errors: Mapping[str, float]
    pupil_distance: float = _DEFAULT_PUPIL_DISTANCE_MM
    reason: str = ""
    seconds: float = 0.0
    thumbnail: bytes = b""

    @property
    def relative_errors(self) -> dict[str, float]:
        """The errors as fractions of the pupil distance."""
        return {name: error / self.pupil_distance for name, error in self.errors.items()}


@attrs.frozen(eq=False)
class _LandmarkerFailure(Failure):
    """A landmarker failure, which is scored as an infinite error. `entry` is its `Detection`."""

    entry: CacheEntry


def run_detections(
    records: Sequence[Record],
    references: Mapping[str, Landmarks],
    settings: MatchSettings,
    runtime: Runtime,
) -> list[Detection | ScanFailure]:
    """Return a result for each of `records` in `references`. A failure means invalid data."""
    jobs, failures = _build_jobs(records, references, settings, runtime.cache)
    results: list[Detection | ScanFailure] = [*failures]
    entries = map_cached(runtime, _DetectionJob.run, jobs, [job.key for job in jobs], "Landmarks")
    for job, entry in zip(jobs, entries, strict=True):
        if isinstance(entry, _LandmarkerFailure):
            results.append(Detection(job.record, **entry.entry))
        elif not isinstance(entry, Failure):
            results.append(Detection(job.record, **entry))
        elif entry.reason == CRASH_REASON:
            errors = dict.fromkeys(job.reference, np.inf)
            results.append(Detection(job.record, errors, reason=entry.reason))
        else:
            results.append(ScanFailure(entry.reason, job.record))
    return results


def find_pending_keys(
    records: Sequence[Record],
    references: Mapping[str, Landmarks],
    settings: MatchSettings,
    cache: Cache,
) -> set[str]:
    """Return the keys of the detections that `cache` lacks."""
    jobs, _ = _build_jobs(records, references, settings, cache)
    return {job.key for job in jobs if cache.get(job.key) is None}


def _build_jobs(
    records: Sequence[Record],
    references: Mapping[str, Landmarks],
    settings: MatchSettings,
    cache: Cache,
) -> tuple[list[_DetectionJob], list[ScanFailure]]:
    scored_records = [record for record in records if record.id in references]
    tasks, failures = build_landmark_tasks(scored_records, settings, cache)
    return [_DetectionJob(task, references[task.record.id]) for task in tasks], failures


@attrs.frozen(eq=False)
class _DetectionJob:
    task: LandmarkTask
    reference: Landmarks

    @property
    def record(self) -> Record:
        return self.task.record

    @property
    def key(self) -> str:
        return make_cache_key("landmark study", self.task.landmarker.key, self.reference)

    def run(self) -> CacheEntry | Failure:
        detection = self._detect_landmarks()
        entry = attrs.asdict(detection, filter=attrs.filters.exclude("record"))
        if detection.reason:
            return _LandmarkerFailure(detection.reason, entry)
        self.task.landmarker.save_new_entry()
        return entry

    def _detect_landmarks(self) -> Detection:
        mesh = self.record.scan.mesh()
        validate_supplied_landmarks(mesh, self.reference)
        face, transform = normalise_pose(Face(mesh, self.reference), load_template().face.landmarks)
        detected, reason, start_time = {}, "", time.process_time()
        try:
            detected = transform.transform_landmarks(self.task.locate(mesh))
        except Exception as error:
            reason = format_error(error)
        seconds = time.process_time() - start_time + self.task.landmarker.saved_seconds
        errors = {
            name: float(np.linalg.norm(detected[name] - point)) if detected else np.inf
            for name, point in face.landmarks.items()
        }
        distance = _measure_pupil_distance(face.landmarks)
        return Detection(
            self.record, errors, distance, reason, seconds, _render_thumbnail(face, detected)
        )


def _measure_pupil_distance(reference: Landmarks) -> float:
    if not reference.keys() >= set(EYE_CORNERS):
        return _DEFAULT_PUPIL_DISTANCE_MM
    right, left = compute_eye_centres(reference)
    return float(np.linalg.norm(left - right))


def _render_thumbnail(face: Face, detected: Landmarks) -> bytes:
    centre = load_template().face.landmarks["nose_tip"]
    camera = Camera(centre, 0.65, (200, 240))
    image = render_mesh(face.mesh, camera)
    camera.draw_landmarks(image, face.landmarks, 3, _GREEN, filled=False)
    camera.draw_landmarks(image, detected, 1.5, _MAGENTA)
    return encode_image(image, ".jpg")

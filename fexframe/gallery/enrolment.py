"""Adds subjects and calibration photographs to a gallery, without using the shared cache."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from fexframe.cache import Cache
from fexframe.components.options import extract_base_settings
from fexframe.components.structuring import structure_options
from fexframe.digests import digest
from fexframe.errors import FexframeError, RunError
from fexframe.gallery.method import GalleryMethod
from fexframe.gallery.store import Gallery, SubjectEntry, encode_portraits
from fexframe.gallery.subjects import (
    check_inferred_subjects,
    compute_source_digest,
    read_enrolment_samples,
)
from fexframe.io.photos import read_photos
from fexframe.kinds import Needs
from fexframe.matching.inputs import Scans
from fexframe.matching.settings import MatchSettings
from fexframe.recognition.needs import get_texture_renderer
from fexframe.recognition.preprocessing import PreprocessedSample, preprocess_samples
from fexframe.recognition.samples import BiometricSample, filter_samples, select_first_neutrals
from fexframe.recognition.settings import Enrolment, Simulation
from fexframe.workers import Runtime

# Subjects are stored after each batch, so an interrupted run loses little work.
_BATCH_SIZE_PER_WORKER = 8
# Up to this many photographs take less time than starting the workers.
_MAX_IN_PROCESS_PHOTOS = 16


@attrs.frozen(kw_only=True)
class EnrolSettings(GalleryMethod, MatchSettings):
    """The options of `enroll`. The fields of `GalleryMethod` apply to a new gallery."""

    enrolment: Enrolment = attrs.Factory(Enrolment)
    simulation: Simulation = attrs.Factory(Simulation)


@attrs.frozen
class EnrolmentResult:
    """The result of `enroll` or `calibrate`.

    Attributes:
        subjects: The subjects for whom a portrait was stored.
        failures: Each input that was not added, with the reason.
        warnings: Suspect matches that were used, and additions to enrolled subjects.
    """

    subjects: Sequence[str]
    failures: Sequence[str]
    warnings: Sequence[str] = ()


def enroll(
    scans: Scans,
    gallery: str | Path,
    *,
    subject: str | None = None,
    runtime: Runtime | None = None,
    **options: Any,
) -> EnrolmentResult:
    """Enrol each subject's first neutral scan or photograph, creating the gallery if necessary.

    A name that is inferred from a file name never adds to a subject enrolled from other files.

    Args:
        scans: A scan, photograph, directory or table; a dataset; or records.
        gallery: The gallery's directory.
        subject: The name to enrol under, if `scans` shows one subject. It may be an enrolled one.
        runtime: The workers and progress callback. Its cache is not used.
        **options: The fields of `EnrolSettings`, and under `dataset`, those of the `scans` dataset.

    Returns:
        The enrolled subjects, the failures and the warnings.
    """
    dataset = options.pop("dataset", {})
    settings = structure_options(options, EnrolSettings)
    method_options = options.keys() & attrs.fields_dict(GalleryMethod)
    method = extract_base_settings(GalleryMethod, settings) if method_options else None
    all_samples, inferred_names = read_enrolment_samples(scans, dataset, subject)
    candidates, warnings = filter_samples(all_samples, settings.enrolment.where, "enrolment.where")
    if subject is not None:
        if not subject.strip():
            raise FexframeError(f"subject must not be blank, but is {subject!r}")
        if (subject_count := len({sample.subject_key for sample in candidates})) > 1:
            raise FexframeError(f"subject requires scans of 1 person, not {subject_count}")
        candidates = [attrs.evolve(sample, subject=subject.strip()) for sample in candidates]
    samples = select_first_neutrals(candidates, settings.enrolment.count)
    if not samples:
        raise FexframeError("there is no neutral scan or photograph to enrol")
    names = {sample.subject_key for sample in samples}
    skipped_subjects = sorted(
        {sample.subject for sample in candidates if sample.subject_key not in names}
    )
    failures = [f"{name}: has no neutral scan" for name in skipped_subjects]

    store = Gallery(Path(gallery))
    inferred_names &= names
    new_names = check_inferred_subjects(
        [sample for sample in candidates if sample.subject_key in inferred_names], store
    )
    store.create(method)
    simulation = None if settings.simulation.is_empty else settings.simulation
    subjects: dict[str, str] = {}
    for portrait in compute_portraits(
        samples, store.read_method(), runtime, "Enrolling", settings, simulation
    ):
        sample = portrait.source
        if portrait.failure_reasons:
            failures.append(f"{sample.id}: {portrait.failure_reasons[0]}")
            continue
        images = encode_portraits([portrait.original, *portrait.simulated])
        key = compute_source_digest(sample)
        photographs = {digest(sample.photo): images[:1]} if sample.photo else {}
        is_first = sample.subject_key not in subjects
        try:
            stored_entry = store.read_subject(sample.subject)
            # Another process may have enrolled the same inferred name since the check.
            exclusive = is_first and sample.subject_key in new_names
            store.add(SubjectEntry(sample.subject, {key: images}, photographs), exclusive=exclusive)
        except RunError:
            raise
        except FexframeError as error:
            failures.append(f"{sample.id}: {error}")
            continue
        subjects.setdefault(sample.subject_key, sample.subject)
        if is_first and stored_entry and stored_entry.enrolled and key not in stored_entry.enrolled:
            warnings.append(
                f"{sample.id}: added to '{stored_entry.subject}', who was already enrolled"
            )
        if portrait.match and portrait.match.reason:
            warnings.append(f"{sample.id}: the match is suspect: {portrait.match.reason}")
    return EnrolmentResult(list(subjects.values()), failures, warnings)


def calibrate(
    photos: str | Path, gallery: str | Path, *, runtime: Runtime | None = None
) -> EnrolmentResult:
    """Store labelled photographs, whose impostor scores refine the thresholds.

    Args:
        photos: A table of `path` and `subject`, a directory or a photograph. It may include
            non-enrolled subjects. An enrolled subject must have the same name as in `gallery`.
        gallery: The gallery's directory.
        runtime: The workers and progress callback. Its cache is not used.

    Returns:
        The subjects whose photographs were stored, and the failures.
    """
    store = Gallery(Path(gallery))
    method = store.read_method()
    subjects, failures = [], []
    samples = list(map(BiometricSample.from_photo, read_photos(Path(photos))))
    for portrait in compute_portraits(samples, method, runtime, "Calibrating"):
        sample = portrait.source
        if portrait.failure_reasons:
            failures.append(f"{sample.id}: {portrait.failure_reasons[0]}")
            continue
        images = encode_portraits([portrait.original])
        try:
            store.add(SubjectEntry(sample.subject, photographs={digest(sample.photo): images}))
        except RunError:
            raise
        except FexframeError as error:
            failures.append(f"{sample.id}: {error}")
        else:
            subjects.append(sample.subject)
    return EnrolmentResult(list(dict.fromkeys(subjects)), failures)


def compute_portraits(
    samples: Sequence[BiometricSample],
    method: GalleryMethod,
    runtime: Runtime | None,
    label: str,
    match_settings: MatchSettings | None = None,
    simulation: Simulation | None = None,
) -> Iterator[PreprocessedSample]:
    """Crop or render colour portraits, without the cache.

    Args:
        samples: The scans and photographs.
        method: The gallery's method, for its eye finder.
        runtime: The workers and progress callback.
        label: The progress label.
        match_settings: The matching settings, for scans.
        simulation: The expressions and poses to render from each scan.

    Yields:
        Each sample's portraits or failures, in order.
    """
    runtime = runtime or Runtime()
    in_process = len(samples) <= _MAX_IN_PROCESS_PHOTOS and not any(
        sample.record for sample in samples
    )
    uncached_runtime = Runtime(1 if in_process else runtime.jobs, Cache(None))
    advance_progress = runtime.create_counter(label, len(samples))
    needs, eye_finder = Needs(pictures=(get_texture_renderer(),)), method.get_eye_finder()
    batch_size = _BATCH_SIZE_PER_WORKER * (uncached_runtime.jobs or os.cpu_count() or 1)
    for start in range(0, len(samples), batch_size):
        batch = samples[start : start + batch_size]
        arguments = needs, eye_finder, match_settings, uncached_runtime, label, simulation
        for portrait in preprocess_samples(batch, *arguments, isolate_crashes=not in_process):
            advance_progress()
            yield portrait

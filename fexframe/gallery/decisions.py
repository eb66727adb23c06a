"""Open-set identification and verification of photographs against a gallery."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs
import numpy as np

from fexframe.errors import FexframeError, ScanError, format_suggestion
from fexframe.gallery.enrolment import compute_portraits
from fexframe.gallery.search import GalleryIndex
from fexframe.gallery.store import Gallery
from fexframe.io.names import normalise_name
from fexframe.io.photos import find_image_files
from fexframe.recognition.samples import BiometricSample
from fexframe.stats.verification import count_required_pairs
from fexframe.workers import Runtime


@attrs.frozen
class Candidate:
    """An enrolled `subject`, and a photograph's similarity `score` against them."""

    subject: str
    score: float


@attrs.frozen
class Identification:
    """The result for one photograph.

    Attributes:
        photo: The photograph's path.
        match: The identified subject. None if no subject matches, or if there is an `error`.
        candidates: The subjects with the highest scores, in descending order.
        error: The reason that no decision was made.
    """

    photo: str
    match: str | None
    candidates: Sequence[Candidate]
    error: str | None = None


@attrs.frozen
class Verification:
    """The result for one claim.

    Attributes:
        photo: The photograph's path.
        subject: The claimed subject, as spelled in the gallery.
        accepted: Whether `score` exceeds `threshold`.
        score: The photograph's score against the subject.
        threshold: The threshold for this photograph and subject.
        far: The requested false-accept rate.
        pairs: The number of the gallery's impostor pairs.
    """

    photo: str
    subject: str
    accepted: bool
    score: float
    threshold: float
    far: float
    pairs: int


def identify(
    photos: Iterable[str | Path] | str | Path,
    gallery: str | Path,
    *,
    top: int = 5,
    strangers: float = 0.05,
    runtime: Runtime | None = None,
) -> list[Identification]:
    """Rank the enrolled subjects for each photograph, and decide whether it shows the first.

    Args:
        photos: Image files, or directories to search for them.
        gallery: The gallery's directory.
        top: The number of candidates to list.
        strangers: The maximum false-positive identification rate, for non-enrolled subjects.
        runtime: The workers and progress callback.

    Returns:
        One result for each photograph, in order.
    """
    if top < 1:
        raise FexframeError(f"top must be 1 or more, not {top}")
    _check_rate("strangers", strangers)
    gallery_index = GalleryIndex.open(Path(gallery))
    samples = [BiometricSample(path, "", photo=Path(path)) for path in _expand_directories(photos)]
    portraits = list(compute_portraits(samples, gallery_index.method, runtime, "Identifying"))
    probes = [portrait.original for portrait in portraits if not portrait.failure_reasons]
    decisions = zip(
        *gallery_index.model.identify_probes(gallery_index.score_probes(probes), strangers),
        strict=True,
    )
    results = []
    for portrait in portraits:
        if portrait.failure_reasons:
            results.append(
                Identification(portrait.source.id, None, [], portrait.failure_reasons[0])
            )
            continue
        scores, threshold = next(decisions)
        candidates = [
            Candidate(gallery_index.enrolled_entries[index].subject, float(scores[index]))
            for index in np.argsort(-scores, kind="stable")[:top]
        ]
        top_candidate = candidates[0]
        match = top_candidate.subject if top_candidate.score > threshold else None
        error = (
            None
            if np.isfinite(threshold)
            else gallery_index.format_missing_threshold(top_candidate.subject)
        )
        results.append(Identification(portrait.source.id, match, candidates, error))
    return results


def verify(
    photo: str | Path,
    subject: str,
    gallery: str | Path,
    *,
    far: float = 0.001,
    runtime: Runtime | None = None,
) -> Verification:
    """Accept or reject the claim that a photograph shows an enrolled subject.

    Args:
        photo: An image file.
        subject: The claimed subject.
        gallery: The gallery's directory. It needs `3 / far` impostor pairs of photographs.
        far: The maximum false-accept rate.
        runtime: The workers and progress callback.

    Returns:
        The decision, with its score and threshold.
    """
    _check_rate("far", far)
    gallery_index = GalleryIndex.open(Path(gallery))
    indices = {
        normalise_name(entry.subject): index
        for index, entry in enumerate(gallery_index.enrolled_entries)
    }
    if (index := indices.get(normalise_name(subject))) is None:
        Gallery(Path(gallery)).read_subject(subject)  # raises if the subject's file is damaged
        hint = format_suggestion(
            subject, (entry.subject for entry in gallery_index.enrolled_entries)
        )
        raise FexframeError(f"'{subject}' is not enrolled; {hint}")
    pair_count = gallery_index.model.pair_count
    if pair_count < (required_count := count_required_pairs(far)):
        raise FexframeError(
            f"far = {far:g} requires {required_count:,} impostor pairs, but the gallery has "
            f"{pair_count:,}; add photographs with `fexframe gallery calibrate`"
        )
    sample = BiometricSample(str(photo), subject, photo=Path(photo))
    [portrait] = compute_portraits([sample], gallery_index.method, runtime, "Verifying")
    if portrait.failure_reasons:
        raise ScanError(f"{photo}: {portrait.failure_reasons[0]}")
    scores, thresholds = gallery_index.model.verify_probes(
        gallery_index.score_probes([portrait.original]), far
    )
    score, threshold = float(scores[0, index]), float(thresholds[0, index])
    subject = gallery_index.enrolled_entries[index].subject
    if not np.isfinite(threshold):
        raise FexframeError(gallery_index.format_missing_threshold(subject))
    return Verification(str(photo), subject, score > threshold, score, threshold, far, pair_count)


def _check_rate(name: str, rate: float) -> None:
    if not 0 < rate < 1:
        raise FexframeError(f"{name} must be a fraction between 0 and 1, not {rate:g}")


def _expand_directories(photos: Iterable[str | Path] | str | Path) -> list[str]:
    paths: list[str] = []
    for photo in [photos] if isinstance(photos, str | Path) else photos:
        files = find_image_files(Path(photo)) if Path(photo).is_dir() else [photo]
        if not files:
            raise FexframeError(f"{photo} contains no photographs")
        paths += map(str, files)
    return paths

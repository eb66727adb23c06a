"""Measures the false-positive and true-positive rates of `identify` and `verify`.

python benchmarks/gallery.py GALLERY PHOTOS [PHOTOS ...] [--splits N]

GALLERY is enrolled from scans by the default method. Each PHOTOS is one camera's table or
directory, and the first has photographs of GALLERY's subjects. Scores are computed once.
Each split then draws the enrolled subjects, their photographs and the calibration subjects.
"""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.gallery.enrolment import compute_portraits
from fexframe.gallery.search import GalleryIndex
from fexframe.gallery.store import SubjectEntry, decode_portrait, encode_portraits
from fexframe.gallery.thresholds import PHOTOGRAPHS, RENDERINGS, DecisionModel
from fexframe.io.photos import read_photos
from fexframe.recognition.samples import BiometricSample
from fexframe.stats.verification import count_required_pairs
from fexframe.workers import Runtime

GALLERY_SIZES = (5, 10, 20, 30, 40)
FPIR, FAR = 0.05, 0.01
CALIBRATION_SUBJECT_COUNT = MIN_IMPOSTOR_COUNT = 5
SCAN = -1


@attrs.frozen
class ScoreTable:
    """Every scan and photograph against every other, as a (probes, templates) matrix.

    Attributes:
        cameras: The index of each photograph's PHOTOS, or `SCAN`.
        is_neutral: A scan's texture may be made from a neutral photograph, so that is not a probe.
    """

    scores: Array
    subjects: Array
    cameras: Array
    is_neutral: Array
    references: dict[str, Array]


def compute_score_table(gallery: Path, photo_sets: Sequence[Path]) -> ScoreTable:
    scan_index = GalleryIndex.open(gallery)
    entries = list(scan_index.enrolled_entries)
    labels = [(f"0/{entry.subject}", SCAN, False) for entry in entries]
    for camera, path in enumerate(photo_sets):
        samples = list(map(BiometricSample.from_photo, read_photos(path)))
        for portrait in compute_portraits(samples, scan_index.method, Runtime(), "Cropping"):
            if not portrait.failure_reasons:
                sample, images = portrait.source, encode_portraits([portrait.original])
                entries.append(SubjectEntry(sample.id, {sample.id: images}))
                is_neutral = sample.get_column("expression") == "neutral"
                labels.append((f"{camera}/{sample.subject}", camera, is_neutral))
    index = GalleryIndex(scan_index.method, entries)
    scores = index.score_probes(
        [decode_portrait(template.images[0]) for template in index.templates]
    )
    subjects, cameras, neutral_mask = map(np.array, zip(*labels, strict=True))
    return ScoreTable(scores, subjects, cameras, neutral_mask, index.reference_scores)


def simulate_split(
    table: ScoreTable, cameras: Sequence[int], is_calibrated: bool, rng: np.random.Generator
) -> list[float] | None:
    """Enrol one subject from each of `cameras`, and return the four rates, if possible."""
    is_unused = np.ones(len(table.subjects), bool)

    def draw_subject(camera: int) -> int:
        index = int(rng.choice(np.flatnonzero(is_unused & (table.cameras == camera))))
        is_unused[table.subjects == table.subjects[index]] = False
        return index

    probe_cameras = np.unique(np.maximum(cameras, 0))
    for camera in probe_cameras:
        required_count = np.sum(np.maximum(cameras, 0) == camera) + CALIBRATION_SUBJECT_COUNT
        if len(set(table.subjects[table.cameras == camera])) < required_count + MIN_IMPOSTOR_COUNT:
            return None
    columns = np.array([draw_subject(camera) for camera in sorted(cameras)])
    enrolled_subjects = table.subjects[columns]
    sources = np.where(table.cameras[columns] == SCAN, RENDERINGS, PHOTOGRAPHS)
    is_calibration = np.isin(np.arange(len(is_unused)), columns[sources == PHOTOGRAPHS])
    for camera in np.repeat(probe_cameras, CALIBRATION_SUBJECT_COUNT * is_calibrated):
        is_subject = table.subjects == table.subjects[draw_subject(camera)]
        is_calibration |= is_subject & (table.cameras != SCAN)

    scores, is_genuine = table.scores[:, columns], table.subjects[:, None] == enrolled_subjects
    impostors = np.where(is_genuine, np.nan, scores)
    enrolment = {source: impostors[columns[sources == source]] for source in set(sources)}
    model = DecisionModel.fit(
        np.arange(len(columns)), sources, enrolment, impostors[is_calibration], table.references
    )
    is_texture = table.is_neutral & np.isin(
        table.subjects, enrolled_subjects[sources == RENDERINGS]
    )
    is_probe = np.isin(table.cameras, probe_cameras) & ~is_calibration & ~is_texture
    scores, is_genuine = scores[is_probe], is_genuine[is_probe]
    is_enrolled = is_genuine.any(axis=1)
    is_identified = scores.max(axis=1) > model.identify_probes(scores, FPIR)[1]
    is_correct = is_identified & is_genuine[np.arange(len(scores)), scores.argmax(axis=1)]
    rates = [is_identified[~is_enrolled].mean(), is_correct[is_enrolled].mean()]
    if model.pair_count < count_required_pairs(FAR):
        return [*rates, np.nan, np.nan]
    is_accepted = scores > model.verify_probes(scores, FAR)[1]
    return [*rates, is_accepted[~is_enrolled].mean(), is_accepted[is_genuine].mean()]


def print_rates(table: ScoreTable, camera_names: Sequence[str], split_count: int) -> None:
    scenarios = {"scans": [SCAN]}
    for camera, name in enumerate(camera_names):
        scenarios |= {name: [camera], f"scans + {name}": [SCAN, camera]}
    for pair in itertools.combinations(range(len(camera_names)), 2):
        scenarios[" + ".join(camera_names[camera] for camera in pair)] = list(pair)
    print("Percentages: FPIR (90th percentile of splits), TPIR;")
    print(f"false and true claims accepted at a false-accept rate of {FAR:g}")
    rng = np.random.default_rng(0)
    for (name, cycle), is_calibrated, size in itertools.product(
        scenarios.items(), (False, True), GALLERY_SIZES
    ):
        cameras = np.resize(cycle, size).tolist()
        splits = [simulate_split(table, cameras, is_calibrated, rng) for _ in range(split_count)]
        if None not in splits:
            rates = 100 * np.array(splits)
            fpir, tpir, far, tar = rates.mean(axis=0)
            print(
                f"{name:24} {'calibrated' if is_calibrated else '':10} {size:3} {fpir:5.1f} "
                f"({np.quantile(rates[:, 0], 0.9):4.1f}) {tpir:4.0f}; "
                f"{far:5.2f} {tar:4.0f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=50)
    arguments = parser.parse_args()
    score_table = compute_score_table(arguments.gallery, arguments.photos)
    print_rates(score_table, [path.stem for path in arguments.photos], arguments.splits)

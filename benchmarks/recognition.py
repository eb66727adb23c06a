"""Compares the CPU time of LBP and chi-square search with scikit-image and OpenCV, on one core.

    python benchmarks/recognition.py [ORL_DIRECTORY]

The images are synthetic, or crops of the ORL faces if ORL_DIRECTORY is given. With ORL, the rank-1
rates are also compared with `cv2.face`: each subject has five gallery images and five probes.
"""

import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import threadpoolctl
from skimage.feature import local_binary_pattern

from fexframe.components.factory import create
from fexframe.data import Array, Sample
from fexframe.errors import ScanError
from fexframe.imaging.portraits import crop_portrait
from fexframe.io.images import read_image

RENDERER = create("renderer", "texture")
LANDMARKER = create("landmarker", "cascade")
FRGC_PROBE_COUNT, FRGC_SUBJECT_COUNT, IMAGES_PER_SUBJECT = 3522, 400, 13


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=5, number=1))


def build_samples(images: Array) -> list[Sample]:
    return [Sample(pictures={RENDERER: image[..., None].astype(np.float32)}) for image in images]


def compute_peer_histograms(image: Array) -> Array:
    codes = local_binary_pattern(image, 8, 2, "nri_uniform")[2:-2, 2:-2].astype(np.int64)
    cells = (cell for row in np.array_split(codes, 7) for cell in np.array_split(row, 7, axis=1))
    return np.concatenate([np.bincount(cell.ravel(), minlength=59) for cell in cells])


def compare_speed(images: Array) -> None:
    samples, image_count = build_samples(images), len(images)
    peer_seconds = measure_cpu_seconds(lambda: list(map(compute_peer_histograms, images)))
    peer_seconds /= image_count
    for equalise in (False, True):
        lbp = create("descriptor", "lbp", equalise=equalise)
        seconds = measure_cpu_seconds(lambda lbp=lbp: lbp.transform(samples)) / image_count
        print(
            f"LBP histograms, {equalise=}: {seconds * 1e6:.0f} us per image;"
            f" scikit-image {peer_seconds * 1e6:.0f} us; {peer_seconds / seconds:.1f} times faster"
        )

    classifier = create("classifier", "nearest", distance="chi-square")
    classifier.fit(lbp.transform(samples), [str(index) for index in range(image_count)])
    seconds = (
        measure_cpu_seconds(lambda: classifier.scores(lbp.transform(samples))) / image_count**2
    )
    lbph = cv2.face.LBPHFaceRecognizer_create()
    lbph.train(list(images), np.arange(image_count))
    peer_seconds = measure_cpu_seconds(lambda: list(map(lbph.predict, images[:20])))
    peer_seconds /= 20 * image_count
    print(
        f"Search: {seconds * 1e6:.2f} us per pair; LBPH {peer_seconds * 1e6:.1f} us;"
        f" {peer_seconds / seconds:.0f} times faster"
    )
    for grid in ([7, 7], [12, 10]):
        measure_frgc_search(create("descriptor", "lbp", grid=grid).transform(samples), grid)


def measure_frgc_search(features: Array, grid: list[int]) -> None:
    """Print the time and memory of a search of `features`, tiled to the size of FRGC."""
    gallery = np.resize(features, (FRGC_SUBJECT_COUNT * IMAGES_PER_SUBJECT, features.shape[1]))
    probes = np.resize(features[::-1], (FRGC_PROBE_COUNT, features.shape[1]))
    classifier = create("classifier", "nearest", distance="chi-square")
    tracemalloc.start()
    start = time.process_time()
    classifier.fit(gallery, [str(index // IMAGES_PER_SUBJECT) for index in range(len(gallery))])
    classifier.scores(probes)
    seconds, peak_bytes = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"FRGC size, grid {grid}: {seconds:.1f} s, {peak_bytes / 1e6:.0f} MB")


def split_gallery_and_probes(images: Array) -> tuple[Array, Array, Array]:
    """Return the gallery, probes and subject indices of (subjects, 10, height, width) `images`."""
    gallery, probes = map(np.concatenate, np.split(images, 2, axis=1))
    return gallery, probes, np.arange(len(gallery)) // 5


def compute_rank_1_rate(images: Array, name: str, distance: str, **options: object) -> float:
    gallery, probes, subject_indices = split_gallery_and_probes(images)
    gallery_samples, labels = build_samples(gallery), [f"{index:02}" for index in subject_indices]
    descriptor = create("descriptor", name, **options)
    descriptor.fit(gallery_samples, labels)
    classifier = create("classifier", "nearest", distance=distance)
    classifier.fit(descriptor.transform(gallery_samples), labels)
    scores = classifier.scores(descriptor.transform(build_samples(probes)))
    return float(np.mean(scores.argmax(1) == subject_indices))


def compare_accuracy(images: Array) -> None:
    gallery, probes, subject_indices = split_gallery_and_probes(images)
    portraits = np.array([[align_portrait(image) for image in row] for row in images])
    methods = [
        ("eigenfaces", "cosine", {"drop": 0}, cv2.face.EigenFaceRecognizer_create),
        ("fisherfaces", "cosine", {}, cv2.face.FisherFaceRecognizer_create),
        ("lbp", "chi-square", {}, cv2.face.LBPHFaceRecognizer_create),
    ]
    for name, distance, options, create_peer in methods:
        peer = create_peer()
        peer.train(list(gallery), subject_indices)
        peer_rate = np.mean([peer.predict(image)[0] for image in probes] == subject_indices)
        rate = compute_rank_1_rate(images, name, distance, equalise=False, **options)
        paper_rate = compute_rank_1_rate(portraits, name, distance)
        print(
            f"ORL rank-1, {name}: {rate:.1%}; cv2.face {peer_rate:.1%}; "
            f"paper B's settings {paper_rate:.1%}"
        )


def align_portrait(grey_image: Array) -> Array:
    """Return the eye-aligned crop of `grey_image`, or a black image if no face is detected."""
    image = np.dstack([grey_image] * 3)
    try:
        return crop_portrait(image, LANDMARKER.eyes(image))[..., 0]
    except ScanError as error:
        print(f"eye detection failed: {error}")
        return np.zeros((80, 64))


def main() -> None:
    cv2.setNumThreads(1)
    if len(sys.argv) > 1:
        images = np.array(
            [
                [read_image(Path(sys.argv[1], f"s{subject}/{index}.pgm")) for index in range(1, 11)]
                for subject in range(1, 41)
            ]
        )[..., 0]
        compare_speed(np.concatenate(images)[:, 25:105, 14:78].copy())
        compare_accuracy(images)
    else:
        noise = np.random.default_rng(0).normal(128, 100, (400, 80, 64))
        images = np.array([cv2.GaussianBlur(image, None, 1.5) for image in noise])
        compare_speed(images.astype(np.uint8))


if __name__ == "__main__":
    with threadpoolctl.threadpool_limits(1):
        main()

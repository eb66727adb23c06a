"""Measures the eye detectors' error on held-out subjects, and optionally trains `cascade` first.

python benchmarks/eyes.py SUBJECTS [--train MODEL.npz] [--mediapipe DIRECTORY]

SUBJECTS has a directory for each subject of the Face Research Lab London Set, with `neutral.jpg`
and the set's 189 landmarks as `points` in `head.npz`. The first 50 subjects are the training set.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from fexframe.components.factory import create
from fexframe.data import Array
from fexframe.io.images import read_image
from fexframe.io.photos import EYE_COLUMNS
from fexframe.io.tables import write_table
from fexframe.kinds import EyeFinder
from fexframe.landmarks.training import train_eyes

TRAINING_SUBJECT_COUNT = 50
EYE_CORNER_INDICES = np.array([[18, 22], [23, 27]])


def read_true_eyes(subject_directory: Path) -> Array:
    return np.asarray(np.load(subject_directory / "head.npz")["points"][EYE_CORNER_INDICES].mean(1))


def evaluate_detector(detector: EyeFinder, subject_directories: list[Path]) -> str:
    errors, seconds = [], []
    for directory in subject_directories:
        expected, image = read_true_eyes(directory), read_image(directory / "neutral.jpg")
        start = time.process_time()
        actual = detector.eyes(image)
        seconds.append(time.process_time() - start)
        interocular_distance = np.linalg.norm(expected[1] - expected[0])
        errors.append(np.linalg.norm(actual - expected, axis=1) / interocular_distance)
    return (
        f"{len(errors)} subjects; mean error {np.mean(errors):.1%} of the interocular distance, "
        f"maximum {np.max(errors):.1%}; {1000 * np.median(seconds):.0f} CPU ms per photograph"
    )


def main(root_directory: Path, model_path: Path | None, mediapipe_directory: Path | None) -> None:
    subject_directories = sorted(root_directory.absolute().iterdir())
    if model_path:
        rows = [
            (directory / "neutral.jpg", directory.name, *read_true_eyes(directory).flat)
            for directory in subject_directories[:TRAINING_SUBJECT_COUNT]
        ]
        with tempfile.TemporaryDirectory() as temporary_directory:
            table_path = Path(temporary_directory, "eyes.csv")
            write_table(table_path, ["path", "subject", *EYE_COLUMNS], rows)
            train_eyes(table_path, model_path)
    detectors = {"cascade": create("landmarker", "cascade", eye_model=model_path)}
    if mediapipe_directory:
        detectors["mediapipe"] = create("landmarker", "mediapipe", models=mediapipe_directory)
    test_directories = subject_directories[TRAINING_SUBJECT_COUNT:]
    for name, detector in detectors.items():
        print(f"{name}: {evaluate_detector(detector, test_directories)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", type=Path)
    parser.add_argument("--train", type=Path, metavar="MODEL.npz")
    parser.add_argument("--mediapipe", type=Path, help="the directory of MediaPipe's models")
    arguments = parser.parse_args()
    main(arguments.subjects, arguments.train, arguments.mediapipe)

"""Measures the accuracy and the speed of the landmarkers.

    python benchmarks/landmarks.py SCANS [--real DIRECTORY] [--mediapipe DIRECTORY] [--sizes]

SCANS contains manifest.csv and landmarks.csv, in millimetres; `people` selects that dataset.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import threadpoolctl
from scipy.spatial.transform import Rotation

from fexframe.components.factory import create
from fexframe.data import LANDMARKS, Array, Landmarks, Mesh, Record, stack_landmarks
from fexframe.errors import ScanError
from fexframe.geometry.transforms import Similarity
from fexframe.io.landmarks import read_landmarks
from fexframe.io.meshes import read_mesh
from fexframe.kinds import Landmarker

MOUTH_INDICES = [index for index, name in enumerate(LANDMARKS) if "mouth" in name or "lip" in name]
SCALE_FACTORS = (1, 0.1, 1 / 25.4, 0.001, 0.0047, 3.3)


def measure_errors(landmarker: Landmarker, mesh: Mesh, truth: Landmarks) -> tuple[Array, float]:
    """Return each landmark's error, which is infinite if detection fails, and the CPU seconds."""
    start = time.process_time()
    try:
        points = stack_landmarks(landmarker.locate(mesh), truth)
    except ScanError:
        points = np.full((len(truth), 3), np.inf)
    seconds = time.process_time() - start
    return np.linalg.norm(points - stack_landmarks(truth, truth), axis=1), seconds


def evaluate_dataset(landmarkers: dict[str, Landmarker], records: list[Record]) -> None:
    results = defaultdict(list)
    for record in records:
        mesh, landmarks = record.scan.mesh(), record.scan.landmarks()
        truth = {name: landmarks[name] for name in LANDMARKS}
        group = "neutral" if record.is_neutral else "expression"
        for name, landmarker in landmarkers.items():
            results[name, group].append(measure_errors(landmarker, mesh, truth))
    print("landmarker            scans         count  mean mm  99% mm    max mm  mouth mm  CPU ms")
    for (name, group), rows in sorted(results.items()):
        errors, seconds = map(np.array, zip(*rows, strict=True))
        print(
            f"{name:22}{group:12}{len(rows):7}{errors.mean():9.2f}{np.percentile(errors, 99):8.1f}"
            f"{errors.max():10.1f}{errors[:, MOUTH_INDICES].mean():10.2f}"
            f"{1000 * np.median(seconds):8.0f}"
        )


def evaluate_real_scans(landmarkers: dict[str, Landmarker], directory: Path) -> None:
    """Evaluate each scan in `directory` unchanged, then in a random pose at each scale."""
    print("\nlandmarker            scan              mean mm     max mm   CPU ms    max CPU ms")
    for landmarks_path in sorted(directory.glob("*/expected_landmarks.csv")):
        mesh = read_mesh(next(landmarks_path.parent.glob("*.obj")))
        truth = read_landmarks(landmarks_path)
        intercanthal_distance = np.linalg.norm(truth["left_eye_inner"] - truth["right_eye_inner"])
        unit_mm = 1000 if intercanthal_distance < 1 else 1
        transforms = [Similarity()] + [
            Similarity(Rotation.random(rng=seed).as_matrix(), np.full(3, 50.0), unit_mm * scale)
            for seed, scale in enumerate(SCALE_FACTORS)
        ]
        for name, landmarker in landmarkers.items():
            mean_errors, times_ms = [], []
            for transform in transforms:
                errors, seconds = measure_errors(
                    landmarker, transform.transform_mesh(mesh), transform.transform_landmarks(truth)
                )
                mean_errors.append(errors.mean() * unit_mm / transform.scale)
                times_ms.append(1000 * seconds)
            print(
                f"{name:22}{landmarks_path.parent.name:18}{mean_errors[0]:7.2f}"
                f"{max(mean_errors):12.2f}{times_ms[0]:8.0f}{max(times_ms):14.0f}"
            )


def evaluate_mesh_sizes(landmarker: Landmarker, record: Record) -> None:
    """Evaluate the geometry of `record` at four subdivision levels."""
    import igl

    mesh, truth = record.scan.mesh(), record.scan.landmarks()
    print("\ntriangles  mean mm  CPU ms")
    for _ in range(4):
        errors, seconds = measure_errors(landmarker, Mesh(mesh.vertices, mesh.triangles), truth)
        print(f"{len(mesh.triangles):9}{errors.mean():9.2f}{1000 * seconds:8.0f}")
        mesh = Mesh(*igl.upsample(mesh.vertices, mesh.triangles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument(
        "--real", type=Path, help="directories of an OBJ and expected_landmarks.csv"
    )
    parser.add_argument("--mediapipe", type=Path, help="the directory of MediaPipe's models")
    parser.add_argument(
        "--sizes", action="store_true", help="measure successively subdivided meshes"
    )
    arguments = parser.parse_args()
    landmarkers = {
        "cascade": create("landmarker", "cascade"),
        "cascade, no colour": create("landmarker", "cascade", colour=False),
    }
    if arguments.mediapipe:
        landmarkers["mediapipe"] = create("landmarker", "mediapipe", models=arguments.mediapipe)
    if arguments.scans == Path("people"):
        dataset = create("dataset", "people", landmarks=True)
    else:
        landmarks_path = arguments.scans / "landmarks.csv"
        dataset = create("dataset", "scans", path=arguments.scans, landmarks=landmarks_path)
    records = dataset.records()
    for landmarker in landmarkers.values():
        landmarker.locate(records[0].scan.mesh())  # Loads models and compiled code.
    with threadpoolctl.threadpool_limits(1):
        evaluate_dataset(landmarkers, records)
        if arguments.real:
            evaluate_real_scans(landmarkers, arguments.real)
        if arguments.sizes:
            evaluate_mesh_sizes(landmarkers["cascade"], records[0])


if __name__ == "__main__":
    main()

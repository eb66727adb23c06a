"""Measures the CPU time from a scan file to twelve rendered expressions, and the head's quality.

    python benchmarks/animation.py [SCANS ...]

SCANS is a scan, a directory or a manifest, of which the neutral scans are used. The default is four
synthetic subjects. The cache is disabled. A warm-up run excludes imports and JIT compilation. The
total is also reported as a multiple of the time that trimesh takes to read the same file.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from in_process import InProcessRuntime
from reading import measure_cpu_seconds, read_with_trimesh

from fexframe.animation import AnimationSettings
from fexframe.animation.outputs import build_expression_meshes
from fexframe.cache import Cache
from fexframe.components.factory import create
from fexframe.data import Mesh, Record, Registered
from fexframe.geometry.surface import area_vectors
from fexframe.io.meshes import write_mesh
from fexframe.matching.plan import MatchPlan
from fexframe.matching.results import ScanFailure
from fexframe.studies.head_quality import head_quality

COLUMNS = ("match s", "head s", "render s", "total s", "x trimesh", "ICP mm", "LBP", "flips")


def match_scan(record: Record, settings: AnimationSettings) -> Registered:
    plan = MatchPlan([record], settings)
    (match,) = plan.run(InProcessRuntime(1, Cache(None)))
    if isinstance(match, ScanFailure):
        raise SystemExit(f"{record.id}: {match.reason}")
    return plan.load_registered(match)


def count_flipped_triangles(neutral: Registered, rest_mesh: Mesh, poses: dict[str, Mesh]) -> int:
    triangles = neutral.template.triangles
    posed_normals = np.array([area_vectors(mesh.vertices, triangles) for mesh in poses.values()])
    return int(((posed_normals * area_vectors(rest_mesh.vertices, triangles)).sum(2) <= 0).sum())


def measure_scan(record: Record, settings: AnimationSettings) -> list[float]:
    """Return the values of `COLUMNS` for `record`."""
    timestamps = [time.process_time()]
    neutral = match_scan(record, settings)
    timestamps.append(time.process_time())
    rest_mesh, poses = build_expression_meshes(neutral, settings)
    timestamps.append(time.process_time())
    for mesh in poses.values():
        settings.picture.render_image(mesh, neutral.vertices)
    timestamps.append(time.process_time())
    total_seconds, quality = timestamps[-1] - timestamps[0], head_quality(neutral, rest_mesh)
    ratio = total_seconds / measure_cpu_seconds(read_with_trimesh, record.scan.paths()[0])
    chi_square = np.nan if quality.lbp_chi_square is None else quality.lbp_chi_square
    flip_count = count_flipped_triangles(neutral, rest_mesh, poses)
    return [*np.diff(timestamps), total_seconds, ratio, quality.icp_mm, chi_square, flip_count]


def print_results(paths: list[Path]) -> None:
    datasets = (create("dataset", "scans", path=path) for path in paths)
    records = [record for dataset in datasets for record in dataset.records() if record.is_neutral]
    settings = AnimationSettings(landmarks="automatic")
    measure_scan(records[0], settings)
    print(" " * 20 + "".join(f"{name:>10}" for name in COLUMNS))
    rows = []
    for record in records:
        rows.append(measure_scan(record, settings))
        print(f"{record.id:20}" + "".join(f"{value:10.2f}" for value in rows[-1]), flush=True)
    print(f"{'mean':20}" + "".join(f"{value:10.2f}" for value in np.nanmean(rows, 0)))


def main() -> None:
    if sys.argv[1:]:
        return print_results([Path(name) for name in sys.argv[1:]])
    with tempfile.TemporaryDirectory() as directory:
        for record in create("dataset", "people", subjects=4, expressions=[]).records():
            write_mesh(Path(directory, f"{record.id}.obj"), record.scan.mesh())
        return print_results([Path(directory)])


if __name__ == "__main__":
    main()

"""Measures the CPU time and peak memory of `fexframe match` by scan count and by scan size.

    python benchmarks/scaling.py [--scans 200 2000] [--triangles 40000 200000 2000000] [--bare]

The scans are range scans of one synthetic subject, with landmarks. Each copy has a different
translation, so none is a cache hit. Every run has one worker and an empty cache, and the results
include the command and its worker. 2,000 scans need about 3 GB of temporary files.

--bare measures only the framework's overhead: the scans have no texture, and the matcher returns
the source vertices unchanged.
"""

import argparse
import contextlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from fexframe.components.factory import create
from fexframe.data import Array, Face, Mesh, Record, Registered
from fexframe.geometry.raster import interpolate, rasterise, render_colour
from fexframe.io.mesh_formats.assembly import build_mesh
from fexframe.io.mesh_formats.range_images import triangulate_range_image
from fexframe.io.meshes import write_mesh
from fexframe.io.tables import write_table

BASE_TRIANGLE_COUNT = 12_000
EXPRESSIONS = ("anger", "fear", "happiness", "surprise")


class IdentityMatcher:
    def match(self, source: Registered, target: Face) -> Registered:
        return Registered(source.template, target, source.vertices, source.supported)


def render_range_scan(mesh: Mesh, triangle_count: int, is_bare: bool) -> Mesh:
    """Resample `mesh` on a frontal grid that has about `triangle_count` triangles."""
    xy = mesh.vertices[:, :2]
    normalised_xy = (xy - xy.min(0)) / np.ptp(xy, axis=0).max() * (1, -1) + (0, 1)

    def render_view(size: int):
        pixels = np.column_stack([normalised_xy * size - 0.5, mesh.vertices[:, 2]])
        return rasterise(pixels, mesh.triangles, (size, size))

    texture_view = render_view(768)
    grid_size = round((triangle_count / 2 / texture_view.mask.mean()) ** 0.5)
    grid_view, cell_centres = render_view(grid_size), (np.arange(grid_size) + 0.5) / grid_size
    planes = interpolate(mesh.vertices, mesh.triangles, grid_view).transpose(2, 0, 1)
    uv: Array = np.array(np.meshgrid(cell_centres, cell_centres[::-1]))
    texture = None if is_bare else render_colour(mesh, texture_view)
    return build_mesh(triangulate_range_image(planes, grid_view.mask, uv, texture), Path())


def write_scans(
    directory: Path, records: list[Record], subject_count: int, triangle_count: int, is_bare: bool
) -> int:
    """Write `subject_count` translated copies of `records`; return the mean triangle count."""
    manifest_rows, landmark_rows, triangle_counts = [], [], []
    for record in records:
        mesh = render_range_scan(record.scan.mesh(), triangle_count, is_bare)
        landmarks = record.scan.landmarks()
        write_mesh(path := directory / f"{record.expression}.ply", mesh)
        # Only the vertex block changes, so all copies refer to one texture file.
        prefix, _, suffix = path.read_bytes().partition(mesh.vertices.tobytes())
        triangle_counts.append(len(mesh.triangles))
        for index in range(subject_count):
            scan_id = f"p{index}_{record.expression}"
            vertex_block = (mesh.vertices + index).tobytes()
            (directory / f"{scan_id}.ply").write_bytes(prefix + vertex_block + suffix)
            manifest_rows.append([scan_id, f"{scan_id}.ply", f"p{index}", record.expression])
            landmark_rows += [
                [scan_id, name, *(point + index)] for name, point in landmarks.items()
            ]
    write_table(directory / "manifest.csv", ["id", "path", "subject", "expression"], manifest_rows)
    write_table(directory / "points.csv", ["id", "name", "x", "y", "z"], landmark_rows)
    return round(np.mean(triangle_counts))


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_match(directory: Path, is_bare: bool) -> str:
    command = [sys.executable, "-m", "fexframe", "match", directory, "-o", directory / "out"]
    command += ["-j", "1", "--landmarks", directory / "points.csv"]
    command += ["--matcher", f"{__file__}:IdentityMatcher" if is_bare else "flow"]
    start, peak_bytes = get_child_cpu_seconds(), 0
    process = psutil.Popen(command, env=os.environ | {"FEXFRAME_CACHE": str(directory / "cache")})
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process_tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(node.memory_info().rss for node in process_tree))
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"`fexframe match` exited with status {process.returncode}")
    return f"{get_child_cpu_seconds() - start:6.1f} CPU s {peak_bytes / 1e6:5.0f} MB"


def run_case(records: list[Record], subject_count: int, triangle_count: int, is_bare: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        mean_count = write_scans(Path(directory), records, subject_count, triangle_count, is_bare)
        label = f"{subject_count * len(records):5} scans of {mean_count:9,} triangles"
        print(f"{label}: {measure_match(Path(directory), is_bare)}", flush=True)
        print(f"{label}: {measure_match(Path(directory), is_bare)} from the cache", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scans", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--triangles", type=int, nargs="*", default=[40_000, 200_000, 2_000_000])
    parser.add_argument("--bare", action="store_true")
    arguments = parser.parse_args()
    dataset = create("dataset", "people", subjects=1, expressions=EXPRESSIONS, landmarks=True)
    records = list(dataset.records())
    run_case(records[:2], 1, BASE_TRIANGLE_COUNT, arguments.bare)  # Compiles the kernels.
    for scan_count in arguments.scans:
        run_case(records, scan_count // len(records), BASE_TRIANGLE_COUNT, arguments.bare)
    for triangle_count in arguments.triangles:
        run_case(records[:2], 1, triangle_count, arguments.bare)


if __name__ == "__main__":
    main()

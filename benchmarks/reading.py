"""CPU time to read a scan, against trimesh in the same run, from 40,000 to 2 million triangles.

    python benchmarks/reading.py [SCAN ...]

The generated meshes are synthetic, with a 1024 x 1024 texture. Any scans named are timed too.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh

from fexframe.data import Mesh
from fexframe.io.mesh_formats.assembly import build_mesh
from fexframe.io.mesh_formats.range_images import triangulate_range_image
from fexframe.io.meshes import read_mesh, write_mesh

TRIANGLE_COUNTS = (40_000, 200_000, 2_000_000)
MAX_PEER_TRIANGLES = 200_000  # beyond this, trimesh takes gigabytes


def generate_dome(triangle_count: int) -> Mesh:
    grid_size = round((triangle_count / 2) ** 0.5) + 1
    uv = np.array(np.meshgrid(*[np.linspace(0, 1, grid_size)] * 2))
    x, y = 200 * uv - 100
    planes = np.stack([x, y, -(x**2 + y**2) / 200]).round(3)
    texture = np.full((1024, 1024, 3), 180, np.uint8)
    return build_mesh(triangulate_range_image(planes, np.ones(x.shape, bool), uv, texture), Path())


def read_with_trimesh(path: Path) -> None:
    mesh = trimesh.load_mesh(path, process=False)
    np.asarray(getattr(getattr(mesh.visual, "material", None), "image", 0))  # it decodes lazily


def measure_cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def print_timing(path: Path) -> None:
    triangle_count, cpu_seconds = (
        len(read_mesh(path).triangles),
        measure_cpu_seconds(read_mesh, path),
    )
    line = f"{path.name:24} {triangle_count:9,} triangles {cpu_seconds * 1e3:6.0f} ms"
    line += f" {cpu_seconds / triangle_count * 1e6:5.2f} s a million"
    if triangle_count <= MAX_PEER_TRIANGLES:
        ratio = measure_cpu_seconds(read_with_trimesh, path) / cpu_seconds
        line += f"  trimesh takes {ratio:.1f} times as long"
    print(line, flush=True)


def main() -> None:
    for name in sys.argv[1:]:
        print_timing(Path(name))
    with tempfile.TemporaryDirectory() as directory:
        for suffix in (".obj", ".ply"):
            for triangle_count in TRIANGLE_COUNTS:
                write_mesh(Path(directory, f"dome{suffix}"), generate_dome(triangle_count))
                print_timing(Path(directory, f"dome{suffix}"))


if __name__ == "__main__":
    main()

# /// script
# requires-python = "==3.12.*"
# dependencies = ["meshmonk>=0.3,<0.4", "numpy", "scipy", "trimesh"]
# ///
"""Run MeshMonk's pyramid registration. It imports only on Python 3.12, so uv runs this script.

uv run --script benchmarks/meshmonk_register.py INPUT.npz OUTPUT.npz
"""

import sys
import time

import numpy as np
import trimesh
from meshmonk import pyramid_register


def main() -> None:
    input_path, output_path = sys.argv[1:]
    with np.load(input_path) as arrays:
        source, target = (
            trimesh.Trimesh(arrays[f"{name}_vertices"], arrays[f"{name}_triangles"], process=False)
            for name in ("source", "target")
        )
    start = time.process_time()
    vertices = pyramid_register(source, target).aligned_vertices
    np.savez(output_path, vertices=vertices, cpu_seconds=time.process_time() - start)


if __name__ == "__main__":
    main()

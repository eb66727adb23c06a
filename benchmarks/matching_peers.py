"""Registration with MeshMonk and trimesh at their default settings, for the matching benchmarks.

Only the registration call is timed, not reading or writing.
"""

import csv
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh

from fexframe.data import Array, Mesh
from fexframe.geometry import fit_similarity, nearest_anchors
from fexframe.io import read_mesh, write_mesh

LANDMARK_NOISE_MM = 1.0

type Row = dict[str, str]
type Peer = Callable[[Mesh, Mesh, Array, Array], tuple[Array, float]]
"""Maps a source, a scan and the landmarks of each to the registered vertices and CPU seconds."""


def read_manifest(directory: Path, subject_count: int | None = None) -> list[Row]:
    """Return the rows of the first `subject_count` subjects, each subject's neutral first."""
    with (directory / "manifest.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    rows.sort(key=lambda row: (row["subject"], row["expression"] != "neutral"))
    subjects = list(dict.fromkeys(row["subject"] for row in rows))[:subject_count]
    return [row for row in rows if row["subject"] in subjects]


def write_subset(scan_directory: Path, rows: list[Row], subset_directory: Path) -> Path:
    """Write a manifest of `rows` into `subset_directory`, link the truth, and return it."""
    subset_directory.mkdir(parents=True, exist_ok=True)
    (subset_directory / "truth").unlink(missing_ok=True)
    (subset_directory / "truth").symlink_to(scan_directory / "truth")
    with (subset_directory / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, "path": scan_directory / row["path"]} for row in rows)
    return subset_directory


def register_with_meshmonk(source: Mesh, scan: Mesh, *_landmarks: Array) -> tuple[Array, float]:
    script = Path(__file__).with_name("meshmonk_register.py")
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.npz"), Path(directory, "output.npz")
        np.savez(
            input_path,
            source_vertices=source.vertices,
            source_triangles=source.triangles,
            target_vertices=scan.vertices,
            target_triangles=scan.triangles,
        )
        command = ["uv", "run", "--quiet", "--script", script, input_path, output_path]
        subprocess.run([sys.executable, "-m", *command], cwd=directory, check=True)
        with np.load(output_path) as result:
            return result["vertices"], float(result["cpu_seconds"])


def register_with_trimesh(
    source: Mesh, scan: Mesh, source_landmarks: Array, scan_landmarks: Array
) -> tuple[Array, float]:
    start_time = time.process_time()
    anchors = nearest_anchors(source_landmarks, source)
    meshes = [
        trimesh.Trimesh(mesh.vertices.copy(), mesh.triangles, process=False)
        for mesh in (source, scan)
    ]
    vertices = trimesh.registration.nricp_amberg(
        *meshes,
        source_landmarks=(anchors.triangle, anchors.weights),
        target_positions=scan_landmarks,
    )
    return vertices, time.process_time() - start_time


PEERS: dict[str, Peer] = {"meshmonk": register_with_meshmonk, "trimesh": register_with_trimesh}


def run_peer_from_truth(
    peer: Peer, scan_directory: Path, rows: list[Row], template: Mesh, output_directory: Path
) -> float:
    """Register `rows` from the true pose and neutral; return an expression's mean CPU seconds.

    The subdirectory `neutrals` receives `template` registered to each neutral scan. `expressions`
    receives the true neutral meshes, and those meshes registered to each expression.
    """

    def load_truth(row: Row) -> tuple[Array, Array]:
        with np.load(scan_directory / "truth" / f"{row['id']}.npz") as truth:
            vertices = truth["vertices"][: len(template.vertices)]
            return vertices.astype(float), truth["landmarks"].astype(float)

    def save_mesh(subdirectory: str, row: Row, vertices: Array) -> None:
        path = output_directory / subdirectory / f"{row['id']}.ply"
        write_mesh(path, Mesh(vertices, template.triangles))

    neutrals = {row["subject"]: load_truth(row) for row in rows if row["expression"] == "neutral"}
    durations = []
    for row in rows:
        neutral_vertices, neutral_landmarks = neutrals[row["subject"]]
        true_vertices, true_landmarks = load_truth(row)
        is_neutral = row["expression"] == "neutral"
        source_vertices = template.vertices if is_neutral else neutral_vertices
        pose = fit_similarity(source_vertices, true_vertices, scale=None if is_neutral else 1)
        source = template.moved(pose(source_vertices))
        anchors = nearest_anchors(neutral_landmarks, template.moved(neutral_vertices))
        random = np.random.default_rng(zlib.crc32(row["id"].encode()))
        scan_landmarks = true_landmarks + random.normal(0, LANDMARK_NOISE_MM, true_landmarks.shape)
        scan = read_mesh(scan_directory / row["path"])
        vertices, cpu_seconds = peer(source, scan, anchors.on(source.vertices), scan_landmarks)
        if is_neutral:
            save_mesh("neutrals", row, vertices)
            save_mesh("expressions", row, neutral_vertices)
        else:
            durations.append(cpu_seconds)
            save_mesh("expressions", row, vertices)
    return float(np.mean(durations))

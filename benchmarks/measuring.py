"""Measures the time and peak memory of `fexframe measure` on a match directory, by scan count.

    python benchmarks/measuring.py [--scans 250 1000] [--scans-per-subject 8] [--jobs 2]

The matches are one synthetic subject's, each with its own noise, so none is a cache hit. Every run
writes all tables, maps and pages. The baseline reads the same meshes with trimesh and aligns each
with `trimesh.registration.procrustes`, which is the first step of a user's own script.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import trimesh

import fexframe
from fexframe.io.tables import write_table


def write_matches(directory: Path, scan_count: int, scans_per_subject: int) -> None:
    records = fexframe.create("dataset", "people", subjects=1, intensities=[2, 4]).records()
    records = sorted(records, key=lambda record: not record.is_neutral)[:scans_per_subject]
    meshes, rng, rows = [record.scan.truth() for record in records], np.random.default_rng(0), []
    for index in range(scan_count):
        subject_index, scan_index = divmod(index, len(records))
        mesh, scan_id = meshes[scan_index], f"scan{index}"
        noise = rng.normal(0, 0.05, mesh.vertices.shape)
        noisy_mesh = fexframe.Mesh(mesh.vertices + noise, mesh.triangles)
        fexframe.write_mesh(directory / f"{scan_id}.ply", noisy_mesh)
        rows.append((scan_id, "ok", f"subject{subject_index}", records[scan_index].expression))
    write_table(directory / "matches.csv", ["id", "status", "subject", "expression"], rows)
    fexframe.save_template(fexframe.load_template(), directory / "template.npz")


def run_measure(directory: Path, jobs: int) -> tuple[float, float, float, float]:
    """Return the wall seconds, the CPU seconds of the command and of its workers, and peak MB."""
    arguments = ["measure", directory / "matches", "-o", directory / "out", "-j", jobs]
    environment = os.environ | {"FEXFRAME_CACHE": str(directory / "cache")}
    start_time, cpu_seconds, peak_bytes = time.perf_counter(), {}, 0
    with (directory / "log").open("w") as log:
        command = psutil.Popen(
            [sys.executable, "-m", "fexframe", *map(str, arguments)],
            env=environment,
            stdout=log,
            stderr=log,
        )
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                processes = [command, *command.children(recursive=True)]
                cpu_seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
                peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in processes))
            time.sleep(0.2)
    if command.returncode:
        sys.exit((directory / "log").read_text())
    command_seconds = cpu_seconds.pop(command.pid)
    wall_seconds = time.perf_counter() - start_time
    return wall_seconds, command_seconds, sum(cpu_seconds.values()), peak_bytes / 1e6


def run_baseline(directory: Path) -> float:
    """Return the CPU seconds of reading and aligning the meshes in `directory`."""
    start_time, reference = time.process_time(), fexframe.load_template().vertices
    for path in directory.glob("*.ply"):
        vertices = trimesh.load_mesh(path, process=False).vertices
        trimesh.registration.procrustes(vertices, reference, reflection=False, scale=False)
    return time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scans", type=int, nargs="+", default=[250, 1000])
    parser.add_argument("--scans-per-subject", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    print("scans  wall s  command CPU s  worker CPU s  peak MB  CPU / baseline")
    for scan_count in options.scans:
        with tempfile.TemporaryDirectory() as name:
            write_matches(Path(name, "matches"), scan_count, options.scans_per_subject)
            wall_seconds, command_seconds, worker_seconds, peak_mb = run_measure(
                Path(name), options.jobs
            )
            ratio = (command_seconds + worker_seconds) / run_baseline(Path(name, "matches"))
        print(
            f"{scan_count:5} {wall_seconds:7.1f} {command_seconds:14.1f} "
            f"{worker_seconds:13.1f} {peak_mb:8.0f} {ratio:15.1f}"
        )


if __name__ == "__main__":
    main()

"""Accuracy and CPU time of every matcher and of two peers, on one thread.

    python benchmarks/matching_methods.py SCANS TEMPLATE SCORER [--methods flow meshmonk]

SCANS is an output directory of `make_scans.py`, TEMPLATE the corresponding `face.obj`, and SCORER
`score_matches.py`. The peers need the `benchmark` extra. The output is one Markdown table.

fexframe is fully automatic. Its time is the increase per scan of `fexframe match --jobs 1` with an
empty cache, including reading, landmarks, writing and the report. The peers are initialised from
the ground truth, and only their registration is timed.
"""

# ruff: noqa: E402
import os

# The libraries read these variables on import, and subprocesses inherit them.
for _name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_name}_NUM_THREADS"] = "1"
os.environ["OPENCV_FOR_THREADS_NUM"] = os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from matching_peers import PEERS, Row, read_manifest, run_peer_from_truth, write_subset

from fexframe.io import read_mesh

MATCHERS = ("flow", "elastix", "icp", "tps")
DEFAULT_MATCHER = "flow"
TITLES = {"meshmonk": "MeshMonk `pyramid_register`", "trimesh": "trimesh `nricp_amberg`"}
COLUMNS = {
    "expression_mean_mm": ("Mean mm", ".2f"),
    "expression_moving_mm": ("Moving skin", ".2f"),
    "expression_lips_mm": ("Lips", ".2f"),
    "expression_worst_scan_mm": ("Worst scan", ".2f"),
    "between_mm": ("Between people", ".2f"),
    "surface_mm": ("Surface", ".2f"),
    "folded": ("Folded", ".4f"),
    "coverage": ("Coverage", ".2f"),
    "lips_coverage": ("Lips coverage", ".2f"),
    "missing": ("Missing", ".0f"),
    "scans": ("Scans", ".0f"),
    "seconds": ("CPU s a scan", ".2f"),
    "ratio": ("Time over MeshMonk's", ".3f"),
}

type Metrics = dict[str, float]


def run_python(*command: object, **environment: str) -> str:
    """Return the output of a Python `command`. Exit status 1 only means that some scans failed."""
    arguments = [sys.executable, *map(str, command)]
    process = subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | environment
    )
    if process.returncode not in (0, 1) or "Traceback" in process.stderr:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{process.stderr}")
    return process.stdout


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_match_command(
    scan_directory: Path, rows: list[Row], work_directory: Path, *options: object
) -> float:
    """Return the CPU seconds per further scan. The matches of all `rows` are in `full/matched`."""

    def time_run(run_name: str, run_rows: list[Row]) -> float:
        directory = write_subset(scan_directory, run_rows, work_directory / run_name)
        command = ["match", directory / "manifest.csv", "-o", directory / "matched", "--jobs", 1]
        start_seconds = get_child_cpu_seconds()
        run_python("-m", "fexframe", *command, *options, FEXFRAME_CACHE=str(directory / "cache"))
        return get_child_cpu_seconds() - start_seconds

    # A neutral and one expression run every code path, so their time includes all start-up costs.
    baseline_rows = rows[:2]
    time_run("warm-up", baseline_rows)
    baseline_seconds, full_seconds = time_run("baseline", baseline_rows), time_run("full", rows)
    return (full_seconds - baseline_seconds) / (len(rows) - len(baseline_rows))


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def measure_matcher(
    name: str, rows: list[Row], arguments: argparse.Namespace, work_directory: Path
) -> Metrics:
    options = ["--matcher", name, "--template", arguments.template]
    seconds = time_match_command(arguments.scans, rows, work_directory, *options)
    directory = work_directory / "full"
    return json.loads(run_python(arguments.scorer, directory, directory / "matched")) | {
        "seconds": seconds
    }


def measure_peer(
    name: str, rows: list[Row], arguments: argparse.Namespace, work_directory: Path
) -> Metrics:
    template = read_mesh(arguments.template)
    seconds = run_peer_from_truth(PEERS[name], arguments.scans, rows, template, work_directory)
    directory = write_subset(arguments.scans, rows, work_directory / "scans")
    neutral_metrics, metrics = (
        json.loads(run_python(arguments.scorer, directory, work_directory / subdirectory))
        for subdirectory in ("neutrals", "expressions")
    )
    metrics["surface_mm"] = max(metrics["surface_mm"], neutral_metrics["surface_mm"])
    metrics |= {key: neutral_metrics[key] for key in ("between_mm", "coverage", "lips_coverage")}
    return metrics | {"seconds": seconds}


def format_results(results: dict[str, Metrics]) -> str:
    rows = []
    for name, metrics in results.items():
        if "meshmonk" in results:
            metrics = metrics | {"ratio": metrics["seconds"] / results["meshmonk"]["seconds"]}
        cells = [
            format(metrics[key], format_spec) if key in metrics else "n/a"
            for key, (_, format_spec) in COLUMNS.items()
        ]
        rows.append([TITLES.get(name, f"`{name}`"), *cells])
    return format_table(["Method", *(title for title, _ in COLUMNS.values())], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("scans", "template", "scorer"):
        parser.add_argument(name, type=lambda text: Path(text).absolute(), metavar=name.upper())
    methods = [*MATCHERS, *PEERS]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--people", type=int, metavar="N", help="use only the first N subjects")
    parser.add_argument(
        "--slow-people", type=int, metavar="N", help=f"the same, except for {DEFAULT_MATCHER}"
    )
    return parser.parse_args()


def main() -> None:
    arguments, results = parse_arguments(), {}
    for name in arguments.methods:
        subject_limit = None if name == DEFAULT_MATCHER else arguments.slow_people
        rows = read_manifest(arguments.scans, subject_limit or arguments.people)
        measure_method = measure_peer if name in PEERS else measure_matcher
        with tempfile.TemporaryDirectory() as directory:
            results[name] = measure_method(name, rows, arguments, Path(directory))
        if len({row["subject"] for row in rows}) == 1:
            results[name].pop("between_mm", None)  # it is 0 by definition
        print(name, json.dumps(results[name]), file=sys.stderr, flush=True)
    print(format_results(results))


if __name__ == "__main__":
    main()

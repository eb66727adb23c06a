"""Times every command and public function, with a cold cache and with a warm cache.

    python benchmarks/commands.py SCANS SCAN [--only COMMAND ...]

SCANS is a directory with `manifest.csv`, `landmarks.csv` and `photos.csv`. SCAN is the input of the
single-scan commands. Each command is timed in a subprocess and in this process. The peer is a
Python subprocess that only loads SCAN with trimesh.
"""

import argparse
import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fexframe
from fexframe import cli
from fexframe.io.images import read_image
from fexframe.io.photos import EYE_COLUMNS, read_photos
from fexframe.io.tables import write_table

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"
# Later commands read the outputs of earlier commands. {new} is a path that does not exist.
COMMANDS = {
    "--help": "--help",
    "plugins": "plugins",
    "plugins show": "plugins show flow",
    "plugins new": "plugins new matcher example -o {new}",
    "plugins check": "plugins check flow",
    "init": "init {new}",
    "demo": "demo -o demo",
    "inspect": "inspect {scans} -o inspection",
    "landmarks": "landmarks {scans} -o landmarks.csv",
    "match": "match {scans} -o matched",
    "export": "export matched -o shapes.csv --shapes",
    "template build": "template build {scans} -o template.npz",
    "run expression": "run {examples}/expression.toml -o expression --set dataset.path={scans} "
    "--set evaluation.repeats=3",
    "run --dry-run": "run {examples}/expression.toml --dry-run --set dataset.path={scans}",
    "run recognition": "run {examples}/recognition.toml -o recognition --set dataset.path={scans} "
    "--set probes.path={scans}/photos.csv",
    "run landmarks": "run {examples}/landmarks.toml -o accuracy --set dataset.use=scans "
    "--set dataset.path={scans} --set dataset.landmarks={scans}/landmarks.csv",
    "predict": "predict {scans} -p expression",
    "model build": "model build {scans} -o model.npz",
    "model sample": "model sample model.npz -o faces",
    "model export": "model export model.npz -o model.glb",
    "animate": "animate {scan} -o head.glb",
    "enroll": "enroll {scans} -g gallery",
    "identify": "identify {photos} -g gallery",
    "gallery calibrate": "gallery calibrate {scans}/photos.csv -g gallery",
    "verify": "verify {photo} {subject} -g gallery --far 0.2",
    "gallery reference": "gallery reference -g gallery -o reference.npz",
    "gallery list": "gallery list -g gallery",
    "train-eyes": "train-eyes eyes.csv -o eyes.npz --views 500",
    "train-landmarker": "train-landmarker {scans} --landmarks {scans}/landmarks.csv "
    "-o cascade.npz --views 500",
    "cache": "cache",
}


def measure_wall_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def run_in_subprocess(arguments: list[str]) -> None:
    process = subprocess.run([sys.executable, "-m", "fexframe", *arguments], capture_output=True)
    if process.returncode:
        raise SystemExit(f"{shlex.join(arguments)} failed: {process.stderr.decode()}")


def run_in_process(arguments: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            cli.main(arguments)
        except SystemExit as error:
            if error.code:
                raise SystemExit(f"{shlex.join(arguments)} exited with {error.code}") from error


def time_command(
    run_command: Callable[[list[str]], None], command: str, placeholders: dict[str, str]
) -> list[float]:
    """Return the seconds that `command` takes with a cold cache, then with a warm cache."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["FEXFRAME_CACHE"] = directory
        lines = [command.format(**placeholders, new=f"{directory}/new{index}") for index in (0, 1)]
        return [measure_wall_seconds(run_command, shlex.split(line)) for line in lines]


def prepare_placeholders(scan_directory: Path, scan_path: Path) -> dict[str, str]:
    """Write the input table of `train-eyes`; return the placeholder values for `COMMANDS`."""
    photos = read_photos(scan_directory / "photos.csv")
    detector = fexframe.create("landmarker", "cascade")
    rows = [
        [photo.path, photo.subject, *detector.eyes(read_image(photo.path)).ravel()]
        for photo in photos
    ]
    write_table(Path("eyes.csv"), ["path", "subject", *EYE_COLUMNS], rows)
    values = {"scans": scan_directory, "scan": scan_path, "examples": EXAMPLES_DIRECTORY}
    values |= {"photo": photos[0].path, "subject": photos[0].subject}
    placeholders = {key: shlex.quote(str(value)) for key, value in values.items()}
    return placeholders | {"photos": shlex.join(str(photo.path) for photo in photos)}


def build_function_calls(scan_path: Path) -> dict[str, Callable[[], object]]:
    """Return a call of each public function that has no corresponding command."""
    mesh, template = fexframe.read_mesh(scan_path), fexframe.load_template()
    model, gallery = fexframe.load_model("model.npz"), fexframe.Gallery("gallery")
    return {
        "read_mesh": lambda: fexframe.read_mesh(scan_path),
        "write_mesh": lambda: fexframe.write_mesh("copy.ply", mesh),
        "save_template": lambda: fexframe.save_template(template, "head.npz"),
        "load_template": lambda: fexframe.load_template("head.npz"),
        "save_model": lambda: fexframe.save_model(model, "copy.npz"),
        "load_model": lambda: fexframe.load_model("copy.npz"),
        "create": lambda: fexframe.create("matcher", "flow"),
        "Gallery.remove": lambda: gallery.remove(gallery.people()[0].subject),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scans", type=lambda text: Path(text).resolve())
    parser.add_argument("scan", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=COMMANDS, metavar="COMMAND")
    arguments = parser.parse_args()
    peer_script = "import sys, trimesh; trimesh.load(sys.argv[1])"
    peer_command = [sys.executable, "-c", peer_script, arguments.scan]
    peer_seconds = min(measure_wall_seconds(subprocess.check_call, peer_command) for _ in range(3))
    print(f"The peer takes {peer_seconds:.2f} s.\n")
    print("| Command | Cold | Cached | Cached over the peer | In Python: cold | Cached |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        placeholders = prepare_placeholders(arguments.scans, arguments.scan)
        for name in arguments.only or COMMANDS:
            row = time_command(run_in_subprocess, COMMANDS[name], placeholders)
            row.append(row[1] / peer_seconds)
            row += time_command(run_in_process, COMMANDS[name], placeholders)
            print(f"| `{name}` | {' | '.join(f'{value:.2f}' for value in row)} |", flush=True)
        for name, call in ({} if arguments.only else build_function_calls(arguments.scan)).items():
            cold_seconds, warm_seconds = measure_wall_seconds(call), measure_wall_seconds(call)
            print(f"| `{name}` | | | | {cold_seconds:.3f} | {warm_seconds:.3f} |")


if __name__ == "__main__":
    main()

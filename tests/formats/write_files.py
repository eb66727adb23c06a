"""Writes one small file of each format that users keep, from built-in synthetic subjects.

    python tests/formats/write_files.py tests/formats/written_by/VERSION

Add a directory when a format changes. Never rewrite an old one: it represents users' files.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import fexframe

STUDY = {
    "study": "expression",
    "descriptor": {"use": "concat", "parts": ["projection", "elastic-net"]},
    "evaluation": {"folds": 3, "repeats": 1},
    "figures": {"model": False, "lengths": []},
}
SMALL_PCA = {"use": "pca", "components": 2}
MODEL_DECOMPOSERS = {
    "expression": SMALL_PCA,
    "groupwise": {"use": "groupwise-pca", "components": 1},
}


def write_files(output_directory, work_directory):
    output_directory.mkdir(parents=True)
    runtime, match_directory = fexframe.Runtime(1), work_directory / "matched"
    dataset_options = {"expressions": ["happiness", "surprise"], "landmarks": True}
    dataset = fexframe.create("dataset", "people", subjects=3, **dataset_options)
    fexframe.match(dataset, match_directory, matcher="tps", runtime=runtime)
    fexframe.run(
        {**STUDY, "dataset": {"path": str(match_directory)}}, work_directory, runtime=runtime
    )
    fexframe.build_model(
        match_directory, output_directory / "model.npz", model=MODEL_DECOMPOSERS, runtime=runtime
    )
    for name in ("matched/template.npz", "matched/supported.npz", "pipeline.npz", "scores.npz"):
        shutil.copy(work_directory / name, output_directory)
    gallery_dataset = fexframe.create("dataset", "people", subjects=1, **dataset_options)
    fexframe.enroll(
        gallery_dataset,
        output_directory / "gallery",
        runtime=runtime,
        simulation={"expressions": ["blink"]},
    )
    (output_directory / "gallery/.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(sys.argv[1]), Path(directory))

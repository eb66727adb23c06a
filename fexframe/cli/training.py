"""`fexframe train-landmarker` and `train-eyes`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import Force, OutputFileOption, open_runtime, print_summary_and_exit

TrainableLandmarkerName = Annotated[str, typer.Option(metavar="NAME")]
ViewCount = Annotated[int, typer.Option(help="The total number of augmented training samples.")]


def register_commands(app: typer.Typer) -> None:
    app.command("train-landmarker")(train_landmarker)
    app.command("train-eyes")(train_eyes)


def train_landmarker(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCANS...", help="Scans, directories or manifests.")
    ],
    landmarks: Annotated[
        list[Path],
        typer.Option(
            metavar="FILE", help="The 17 reference points: once for all SCANS, or once for each."
        ),
    ],
    out: OutputFileOption,
    landmarker: TrainableLandmarkerName = "cascade",
    views: ViewCount = 5000,
    seed: int = 0,
    force: Force = False,
) -> None:
    """Train a landmarker on your own scans, for its `model` option."""
    from fexframe.landmarks import training

    with open_runtime(jobs=1) as runtime:
        result = training.train_landmarker(
            scans,
            landmarks,
            out,
            landmarker=landmarker,
            views=views,
            seed=seed,
            force=force,
            runtime=runtime,
        )
    print_summary_and_exit(f"Trained on {result.used} scans; wrote {out}", result.failures)


def train_eyes(
    photos: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="A table of path, subject and the eyes.")
    ],
    out: OutputFileOption,
    landmarker: TrainableLandmarkerName = "cascade",
    views: ViewCount = 5000,
    seed: int = 0,
    force: Force = False,
) -> None:
    """Train a landmarker on your own photographs, for its `eye_model` option."""
    from fexframe.landmarks import training

    with open_runtime(jobs=1) as runtime:
        result = training.train_eyes(
            photos, out, landmarker=landmarker, views=views, seed=seed, force=force, runtime=runtime
        )
    print_summary_and_exit(f"Trained on {result.used} photographs; wrote {out}", result.failures)

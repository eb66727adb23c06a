"""Trains a landmarker on scans with reference landmarks, or on photographs with eye positions."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from fexframe.components.factory import create
from fexframe.components.validation import load_validated_records, validate_type
from fexframe.data import LANDMARKS, Record
from fexframe.errors import ConfigError, FexframeError, ScanError, format_error
from fexframe.geometry.head.landmark_validation import validate_supplied_landmarks
from fexframe.imaging.portraits import validate_eye_positions
from fexframe.io.directories import list_input_paths
from fexframe.io.images import read_image
from fexframe.io.outputs import OutputFile
from fexframe.io.photos import EYE_COLUMNS, Photo, read_photos
from fexframe.kinds import Trainable, TrainableEyeFinder
from fexframe.registry.discovery import load_class
from fexframe.workers import Runtime

type Paths = str | Path | Sequence[str | Path]


@attrs.frozen
class TrainingResult:
    """The number of scans or photographs `used` in training, and `failures` for the rest."""

    used: int
    failures: tuple[str, ...]


def train_landmarker(
    scans: Paths,
    landmarks: Paths,
    out: str | Path,
    *,
    landmarker: str = "cascade",
    views: int = 5000,
    seed: int = 0,
    force: bool = False,
    runtime: Runtime | None = None,
) -> TrainingResult:
    """Train a model for the landmarker's `model` option, and return the example counts.

    Args:
        scans: A scan, directory, database or manifest, or several.
        landmarks: A file of the 17 landmarks for all of `scans`, or one file for each.
        out: The model file to write.
        landmarker: The name of a trainable landmarker.
        views: The total number of augmented training images.
        seed: The random seed of the augmentation.
        force: Replace `out` even if it was edited or not written by fexframe.
        runtime: The workers and progress callback.
    """
    runtime = runtime or Runtime(jobs=1)
    scan_paths, landmark_paths = _list_paths(scans), _list_paths(landmarks)
    trainer: Trainable = _create_trainer(landmarker, Trainable, "scans", views, seed)
    if len(landmark_paths) not in (1, len(scan_paths)):
        raise ConfigError(
            f"landmarks must be one file, or one for each of the {len(scan_paths)} scan paths, "
            f"not {len(landmark_paths)} files"
        )
    records = [
        record
        for path, file in zip(scan_paths, itertools.cycle(landmark_paths))
        for record in load_validated_records(create("dataset", "scans", path=path, landmarks=file))
    ]
    inputs = [file for path in (*scan_paths, *landmark_paths) for file in list_input_paths(path)]
    inputs += [path for record in records for path in record.scan.paths()]
    output = OutputFile(out, inputs, force)
    valid_records, failures = _select_valid_examples(records, _check_scan, "scan", runtime)
    advance_progress = runtime.create_counter("Training", len(valid_records))
    model = trainer.train([record.scan for record in valid_records], views, seed, advance_progress)
    validate_type(trainer, model, bytes, "train()")
    output.write_files({output.path.name: model})
    return TrainingResult(len(valid_records), failures)


def train_eyes(
    photos: str | Path,
    out: str | Path,
    *,
    landmarker: str = "cascade",
    views: int = 5000,
    seed: int = 0,
    force: bool = False,
    runtime: Runtime | None = None,
) -> TrainingResult:
    """Train a model for the landmarker's `eye_model` option, and return the example counts.

    Args:
        photos: A table of `path`, `subject`, `right_eye_x`, `right_eye_y`, `left_eye_x` and
            `left_eye_y`.
        out: The model file to write.
        landmarker: The name of a landmarker that is trainable on photographs.
        views: The total number of augmented training images.
        seed: The random seed of the augmentation.
        force: Replace `out` even if it was edited or not written by fexframe.
        runtime: The workers and progress callback.
    """
    runtime, table = runtime or Runtime(jobs=1), Path(photos)
    trainer: TrainableEyeFinder = _create_trainer(
        landmarker, TrainableEyeFinder, "photographs", views, seed
    )
    all_photos = read_photos(table)
    inputs = [*list_input_paths(table), *(photo.path for photo in all_photos)]
    output = OutputFile(out, inputs, force)
    valid_photos, failures = _select_valid_examples(all_photos, _check_photo, "photograph", runtime)
    examples = (
        (read_image(photo.path), photo.eyes) for photo in valid_photos if photo.eyes is not None
    )
    model = trainer.train_eyes(examples, views, seed)
    validate_type(trainer, model, bytes, "train_eyes()")
    output.write_files({output.path.name: model})
    return TrainingResult(len(valid_photos), failures)


def _list_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


def _create_trainer(name: str, protocol: type, input_kind: str, view_count: int, seed: int) -> Any:
    if not issubclass(load_class("landmarker", name), protocol):
        raise ConfigError(f"the landmarker '{name}' cannot be trained on {input_kind}")
    if view_count < 1:
        raise ConfigError(f"views must be 1 or more, not {view_count}")
    if seed < 0:
        raise ConfigError(f"seed must be 0 or more, not {seed}")
    return create("landmarker", name)


def _select_valid_examples[Example: (Record, Photo)](
    examples: Sequence[Example], check: Callable[[Example], None], input_kind: str, runtime: Runtime
) -> tuple[list[Example], tuple[str, ...]]:
    """Return the `examples` that pass `check`, and a line for each that does not."""

    def find_error(example: Example) -> str | None:
        try:
            check(example)
        except FexframeError as error:
            return f"{example.id}: {format_error(error)}"
        return None

    errors = list(runtime.map(find_error, examples, "Checking"))
    valid_examples = [example for example, error in zip(examples, errors, strict=True) if not error]
    failures: tuple[str, ...] = tuple(filter(None, errors))
    if not valid_examples:
        raise FexframeError("; ".join([f"no {input_kind} is valid for training", *failures[:1]]))
    return valid_examples, failures


def _check_scan(record: Record) -> None:
    landmarks = record.scan.landmarks()
    if missing_names := [name for name in LANDMARKS if name not in landmarks]:
        raise ScanError(
            f"{len(missing_names)} of the 17 points are missing, such as {missing_names[0]}"
        )
    validate_supplied_landmarks(record.scan.mesh(), landmarks)


def _check_photo(photo: Photo) -> None:
    if photo.eyes is None:
        raise ScanError(f"the row has no {', '.join(EYE_COLUMNS)}")
    validate_eye_positions(read_image(photo.path), photo.eyes)

"""Loads and selects biometric samples: the scans and photographs that recognition uses."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import attrs

from fexframe.components.factory import create
from fexframe.components.validation import load_validated_records
from fexframe.data import NEUTRAL, Array, Record
from fexframe.errors import ConfigError, format_suggestion
from fexframe.io.directories import find_manifest
from fexframe.io.images import IMAGE_FORMATS
from fexframe.io.match_files import TABLE_FILE
from fexframe.io.meshes import MESH_FORMATS
from fexframe.io.names import get_suffix, list_files, normalise_name
from fexframe.io.photos import Photo, find_image_files, is_photo_table, read_photos
from fexframe.io.tables import TABLE_SUFFIXES
from fexframe.kinds import Dataset
from fexframe.recognition.settings import RowFilter
from fexframe.registry.discovery import load_class


@attrs.frozen(eq=False)
class BiometricSample:
    """One observation of a subject: a scan, a photograph, or both.

    Attributes:
        id: The id of the record or photograph.
        subject: The subject's name, as the dataset spells it.
        columns: The labels as text, for filters and breakdowns.
        record: The scan's record, if there is a scan.
        photo: The image file, if there is a photograph.
        eyes: (2, 2) pixel coordinates of the eyes in the photograph, if they are supplied.
    """

    id: str
    subject: str
    columns: Mapping[str, str] = attrs.Factory(dict)
    record: Record | None = None
    photo: Path | None = None
    eyes: Array | None = None

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Return the sample of the scan `record`."""
        intensity = {} if record.intensity is None else {"intensity": f"{record.intensity:g}"}
        columns = {**record.tags, "expression": record.expression, **intensity}
        return cls(record.id, record.subject, columns, record, record.photo)

    @classmethod
    def from_photo(cls, photo: Photo) -> Self:
        """Return the sample of `photo`."""
        return cls(photo.id, photo.subject, photo.columns, None, photo.path, photo.eyes)

    @property
    def subject_key(self) -> str:
        """The normalised subject name, which is equal for `Ann` and `ann`."""
        return normalise_name(self.subject)

    def get_column(self, name: str) -> str:
        """Return the value in the column `name`, or an empty string."""
        return {"id": self.id, "subject": self.subject, **self.columns}.get(name, "")


def load_dataset_samples(dataset: Dataset) -> list[BiometricSample]:
    """Return the scans of `dataset`, or the photographs at the path of a `scans` dataset."""
    # Other datasets may store scans as image files, such as depth maps.
    path = getattr(dataset, "path", None)
    if path and isinstance(dataset, load_class("dataset", "scans")) and contains_only_photos(path):
        if dataset != create("dataset", "scans", path=path):
            raise ConfigError(f"{path} contains photographs, but the dataset options are for scans")
        return list(map(BiometricSample.from_photo, read_photos(path)))
    return list(map(BiometricSample.from_record, load_validated_records(dataset)))


def load_path_samples(path: Path, /, **options: object) -> list[BiometricSample]:
    """Return the scans or photographs at `path`, with `options` of the `scans` dataset."""
    return load_dataset_samples(create("dataset", "scans", **{**options, "path": path}))


def check_columns(samples: Sequence[BiometricSample], names: Iterable[str], key: str) -> None:
    """Raise a `ConfigError` for the config `key` if one of `names` is no column of `samples`."""
    valid_names = {"id", "subject", "expression"}.union(*(sample.columns for sample in samples))
    for name in names:
        if name not in valid_names:
            hint = format_suggestion(name, valid_names)
            raise ConfigError(f"{key}: there is no column '{name}'; {hint}")


def filter_samples(
    samples: Sequence[BiometricSample], row_filter: RowFilter, key: str
) -> tuple[list[BiometricSample], list[str]]:
    """Return the `samples` that pass `row_filter`, and a note for each value that none has.

    Raises a `ConfigError` for the config `key` if no sample passes.
    """
    check_columns(samples, row_filter, key)
    notes = []
    for name, values in row_filter.items():
        selected_values = {
            normalise_name(f"{value:g}" if isinstance(value, float) else str(value))
            for value in values
        }
        actual_values = {sample.get_column(name) for sample in samples}
        missing_values = sorted(selected_values - set(map(normalise_name, actual_values)))
        samples = [
            sample
            for sample in samples
            if normalise_name(sample.get_column(name)) in selected_values
        ]
        if not samples:
            value = min(missing_values, default="")
            hint = format_suggestion(value, actual_values)
            raise ConfigError(f"{key}: no {name} is '{value}'; {hint}")
        notes += [f"{key}: no {name} is '{value}'." for value in missing_values]
    return list(samples), notes


def select_first_neutrals(samples: Iterable[BiometricSample], count: int) -> list[BiometricSample]:
    """Return each subject's first `count` neutral or unlabelled `samples`, in natural id order."""

    def pad_numbers(sample: BiometricSample) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), sample.id)

    subject_counts: Counter[str] = Counter()
    selected_samples = []
    for sample in sorted(samples, key=pad_numbers):
        is_neutral = normalise_name(sample.get_column("expression")) in ("", NEUTRAL)
        if is_neutral and subject_counts[sample.subject_key] < count:
            subject_counts[sample.subject_key] += 1
            selected_samples.append(sample)
    return selected_samples


def contains_only_photos(path: Path) -> bool:
    """Return whether the directory, table or file `path` has photographs and no scans."""
    if path.is_dir():
        if find_manifest(path):
            return False
        return not list_files(path, MESH_FORMATS) and bool(find_image_files(path))
    if path.is_file() and get_suffix(path) in TABLE_SUFFIXES and path.name != TABLE_FILE:
        return is_photo_table(path)
    return get_suffix(path) in IMAGE_FORMATS

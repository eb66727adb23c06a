"""Stores a gallery in a private directory, with a header and one file for each subject.

Only portraits are stored. Features, bases and thresholds are derived on each use, so
deleting a subject's file removes all of their data.
"""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import filelock
import numpy as np

from fexframe.data import Array, Sample
from fexframe.digests import digest
from fexframe.errors import FexframeError, format_suggestion
from fexframe.gallery.header import (
    HEADER_FILE,
    METHOD_FILES_DIRECTORY,
    read_header,
    read_method,
    serialise_method,
    write_header,
)
from fexframe.gallery.method import GalleryMethod
from fexframe.imaging.portraits import PORTRAIT_SIZE
from fexframe.io.archive import Format
from fexframe.io.files import remove_partial_files
from fexframe.io.names import normalise_name
from fexframe.recognition.needs import get_texture_renderer

_LOGGER = logging.getLogger(__name__)
_ENTRY_FORMAT = Format("gallery person", 1, compressed=False)
_LOCK_FILE, _ENTRY_SUFFIX = ".lock", ".person"
_MAX_PIXEL_VALUE = 2**16 - 1


def encode_portraits(samples: Sequence[Sample]) -> Array:
    """Return the texture images of `samples` as one (n, 80, 64, 3) uint16 array."""
    images = [sample.pictures[get_texture_renderer()] for sample in samples]
    return np.asarray(np.rint(np.clip(images, 0, 1) * _MAX_PIXEL_VALUE), np.uint16)


def decode_portrait(image: Array) -> Sample:
    """Return a sample whose texture image is the (80, 64, 3) uint16 `image`."""
    return Sample(pictures={get_texture_renderer(): image / np.float32(_MAX_PIXEL_VALUE)})


@attrs.frozen(eq=False)
class SubjectEntry:
    """A subject's (n, 80, 64, 3) uint16 portraits, each set keyed by its source file's digest.

    Attributes:
        subject: The name.
        enrolled: The first of each set is the original, and the rest are simulated.
        photographs: The calibration portraits. A subject may have only these.
    """

    subject: str
    enrolled: Mapping[str, Array] = attrs.Factory(dict)
    photographs: Mapping[str, Array] = attrs.Factory(dict)


@attrs.frozen
class Gallery:
    """A stored gallery. Writers hold a lock and replace files atomically, so readers need none.

    Attributes:
        directory: The gallery's directory.
    """

    directory: Path = attrs.field(converter=Path, alias="folder")  # `Cache` has the same keyword

    def create(self, method: GalleryMethod | None = None) -> None:
        """Create the gallery unless it exists. An existing one must have `method`, if given."""
        requested_options = method and serialise_method(method)
        if self.directory.exists() and not self.directory.is_dir():
            raise FexframeError(f"{self.directory} is a file, but a gallery is a directory")
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        header = self.directory / HEADER_FILE
        if (
            any(file.name != METHOD_FILES_DIRECTORY for file in self.directory.glob("[!.]*"))
            and not header.exists()
        ):
            raise FexframeError(
                f"{self.directory} contains other files; gallery must be a new or empty directory"
            )
        with self._lock_for_writing():
            if not header.exists():
                self.directory.chmod(0o700)
                write_header(self.directory, method or GalleryMethod())
            elif (
                requested_options
                and (stored_options := serialise_method(self.read_method())) != requested_options
            ):
                key = min(
                    key
                    for key in stored_options | requested_options
                    if stored_options.get(key) != requested_options.get(key)
                )
                raise FexframeError(
                    f"{self.directory} was created with another {key}, which cannot be changed: "
                    f"it has {stored_options.get(key)!r}, not {requested_options.get(key)!r}"
                )

    def read_method(self) -> GalleryMethod:
        """Return the method that the gallery was created with."""
        return read_method(self.directory)

    def people(self) -> list[SubjectEntry]:
        """Return the entries in order of subject. An unreadable file is skipped with a warning."""
        read_header(self.directory)
        entries = []
        for path in sorted(self.directory.glob(f"[!.]*{_ENTRY_SUFFIX}")):
            try:
                entries.append(self._read_file(path))
            except FexframeError as error:
                _LOGGER.warning("warning: one subject is omitted: %s", error)
        return sorted(filter(None, entries), key=lambda entry: normalise_name(entry.subject))

    def read_subject(self, subject: str) -> SubjectEntry | None:
        """Return the entry of `subject`, or None. Raise if its file is unreadable."""
        return self._read_file(self._get_path(subject))

    def add(self, entry: SubjectEntry, *, exclusive: bool = False) -> None:
        """Add portraits to a subject, replacing those from the same source file.

        Args:
            entry: The subject and the new portraits.
            exclusive: Raise if the subject is already enrolled from other files.
        """
        with self._lock_for_writing():
            stored_entry = self.read_subject(entry.subject) or SubjectEntry(entry.subject)
            if exclusive and stored_entry.enrolled.keys() - entry.enrolled.keys():
                raise FexframeError(
                    f"'{stored_entry.subject}' is already enrolled from another file"
                )
            content = {
                "subject": stored_entry.subject,
                "enrolled": {**stored_entry.enrolled, **entry.enrolled},
                "photographs": {**stored_entry.photographs, **entry.photographs},
            }
            _ENTRY_FORMAT.write(self._get_path(entry.subject), content, private=True)

    def remove(self, *subjects: str) -> None:
        """Delete all data of `subjects`. If any of them is unknown, raise and delete nothing."""
        read_header(self.directory)
        with self._lock_for_writing():
            for subject in subjects:
                if not self._get_path(subject).exists():
                    hint = format_suggestion(subject, (entry.subject for entry in self.people()))
                    raise FexframeError(f"'{subject}' is not in the gallery; {hint}")
            for subject in subjects:
                self._get_path(subject).unlink(missing_ok=True)

    def _get_path(self, subject: str) -> Path:
        return self.directory / f"{digest(normalise_name(subject))[:32]}{_ENTRY_SUFFIX}"

    def _read_file(self, path: Path) -> SubjectEntry | None:
        try:
            content = _ENTRY_FORMAT.read(path)
        except FexframeError as error:
            if not path.exists():  # it may have been removed since it was listed
                return None
            if isinstance(error.__cause__, OSError | None):  # no permission, or a newer version
                raise
            content = {}
        try:
            entry = SubjectEntry(content["subject"], content["enrolled"], content["photographs"])
            image_sets = [*entry.enrolled.values(), *entry.photographs.values()]
            is_valid = path == self._get_path(entry.subject) and all(
                len(images) and images.shape[1:] == (*PORTRAIT_SIZE[::-1], 3)
                for images in image_sets
            )
        except KeyError, TypeError, AttributeError:
            is_valid = False
        if not is_valid:
            raise FexframeError(
                f"{path} is damaged or was renamed; restore it, or delete it and enrol again"
            )
        return entry

    @contextlib.contextmanager
    def _lock_for_writing(self) -> Iterator[None]:
        with filelock.FileLock(self.directory / _LOCK_FILE, mode=0o600):
            remove_partial_files(self.directory)  # a partial file may contain a portrait
            yield

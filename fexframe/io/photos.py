"""Lists photographs and infers their subjects."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import FexframeError
from fexframe.io.directories import find_photo_table
from fexframe.io.images import IMAGE_FORMATS
from fexframe.io.labels import COLUMNS, EXPRESSION_WORDS, read_labels
from fexframe.io.names import get_suffix, list_files, normalise_name
from fexframe.io.tables import MissingColumnError, Row, read_table

EYE_COLUMNS = ("right_eye_x", "right_eye_y", "left_eye_x", "left_eye_y")

_COLUMNS = COLUMNS | {"path": f"{COLUMNS['path']} photo image"}
# Words that devices and users put in file and directory names, and that identify no subject.
_PLACEHOLDER_PATTERN = re.compile(
    r"(img|dsc[fn]?|pxl|image|photo|pic|picture|portrait|frame|scan|mesh|model|face|head|export"
    r"|output|untitled|capture|take|raw|data|train|test|day|session|visit|batch|camera"
    r"|person|subject|participant|patient|female|male|control)s?"
)
_SESSION_PATTERN = re.compile(r"(day|session|visit|batch|camera|take|img|pxl|dsc)[ _-]?\d+")


class AmbiguousSubjectsError(FexframeError):
    """File names can be grouped into subjects in more than one way."""


@attrs.frozen(eq=False)
class Photo:
    """One photograph.

    Attributes:
        id: The path as listed, or relative to the directory.
        path: The image file.
        subject: The subject's name.
        columns: The row's other values, such as `expression`, named as in a manifest.
        eyes: (2, 2) pixel columns and rows in the upright image, if known. The eye on the
            image's left comes first.
    """

    id: str
    path: Path
    subject: str
    columns: Mapping[str, str] = attrs.Factory(dict)
    eyes: Array | None = None


def read_photos(path: str | Path, *, default_subject: str | None = None) -> list[Photo]:
    """List photographs and their subjects.

    Without a table, a photograph's subject is the name of its subdirectory, or else its file name
    up to the last underscore, as in `ann_2.jpg`.

    Args:
        path: A table of `path` and `subject`, an image file, or a directory. A directory's
            `photos.csv` is used if it exists.
        default_subject: The subject of all photographs, if their file names are ambiguous.

    Returns:
        The photographs, in order of id.

    Raises:
        AmbiguousSubjectsError: The file names can be grouped into subjects in several ways.
    """
    path = Path(path).absolute()
    if not path.exists():
        raise FexframeError(f"{path} does not exist")
    if path.is_dir() and not (table := find_photo_table(path)):
        photos = [_infer_photo(file, path) for file in find_image_files(path)]
        if ambiguity := _find_ambiguity(photos):
            if default_subject is None:
                raise AmbiguousSubjectsError(
                    f"the subjects in {path} are ambiguous: {ambiguity}; list the photographs in "
                    f"{path / 'photos.csv'}, with the columns path and subject"
                )
            photos = [attrs.evolve(photo, subject=default_subject) for photo in photos]
    elif get_suffix(path) in IMAGE_FORMATS:
        photos = [_infer_photo(path, path.parent)]
    else:
        photos = _read_photo_table(table if path.is_dir() and table else path)
    if not photos:
        raise FexframeError(f"{path} contains no photographs ({' '.join(IMAGE_FORMATS)})")
    return sorted(photos, key=lambda photo: photo.id)


def find_image_files(directory: Path) -> list[Path]:
    """Return the image files at any depth in `directory`, sorted, without hidden ones."""
    return sorted(list_files(directory, IMAGE_FORMATS))


def is_photo_table(table: Path) -> bool:
    """Return whether every path in `table` is an image file."""
    try:
        rows = read_table(table, ("path",), _COLUMNS)
    except MissingColumnError:
        return False
    return bool(rows) and all(get_suffix(Path(row["path"])) in IMAGE_FORMATS for row in rows)


def is_placeholder(name: str) -> bool:
    """Return whether `name` is a word such as `scan`, `IMG` or `neutral`, and so no subject."""
    words = re.findall(r"[^\W_]+", normalise_name(name))
    return all(_PLACEHOLDER_PATTERN.fullmatch(word) or _is_expression(word) for word in words)


def _is_expression(word: str) -> bool:
    # Joy is also a first name.
    return word != "joy" and word in {*EXPRESSION_WORDS, "smile", "smiling"}


def _infer_photo(file: Path, root: Path) -> Photo:
    parts = file.relative_to(root).parts
    subject = parts[0] if len(parts) > 1 else re.sub(r"(?<=.)_[^_]*$", "", file.stem)
    return Photo("/".join(parts), file, unicodedata.normalize("NFC", subject))


def _find_ambiguity(photos: Sequence[Photo]) -> str | None:
    """Describe two photographs that share an inferred subject, but may show different subjects."""
    groups: dict[str, list[Photo]] = defaultdict(list)
    for photo in photos:
        groups[normalise_name(photo.subject)].append(photo)
    names_by_qualifier = defaultdict(set)
    for photo in photos:
        names_by_qualifier[_extract_qualifier(photo)].add(normalise_name(photo.subject))
    for name, group in groups.items():
        photos_by_qualifier = {_extract_qualifier(photo): photo for photo in group}
        photos_by_qualifier.pop("", None)
        # A qualifier that other subjects also have is a condition, such as `left`.
        if all(len(names_by_qualifier[qualifier]) > 1 for qualifier in photos_by_qualifier):
            photos_by_qualifier.clear()
        is_one_series = len(groups) == 1 and all(
            re.fullmatch(r"[^/]+_\d+\.\w+", photo.id) for photo in group
        )
        is_session = _SESSION_PATTERN.fullmatch(name)
        if is_placeholder(name) or is_session or is_one_series:
            examples = group
        else:
            examples = list(photos_by_qualifier.values())
        if len(examples) > 1:
            first, second = examples[:2]
            return f"{first.id} and {second.id} may show one person, '{first.subject}', or two"
    return None


def _extract_qualifier(photo: Photo) -> str:
    """Return the part of the id, after the inferred subject, that could be another name."""
    parts = photo.id.split("/")
    if len(parts) > 2:
        return normalise_name(parts[1])
    subject_pattern = rf"(?<![^\W_]){re.escape(normalise_name(photo.subject))}(?![^\W\d_])"
    words = re.findall(
        r"[^\W\d_]+|\d+", re.sub(subject_pattern, " ", normalise_name(photo.path.stem), count=1)
    )
    # Numbers count images, unless they label an expression, as in `female/001_neutral.jpg`.
    if len(words) > 1 and words[0].isdigit() and _is_expression(words[1]):
        return str(words[0])
    return " ".join(word for word in words if not word.isdigit() and not is_placeholder(word))


def _read_photo_table(table: Path) -> list[Photo]:
    photos: dict[Path, Photo] = {}
    for row in read_labels(table, ("path", "subject"), _COLUMNS):
        if not row["subject"]:
            raise FexframeError(f"{row.location}: the subject is blank")
        reserved_keys = ("path", "subject", "intensity", *EYE_COLUMNS)
        columns = {key: value for key, value in row.items() if value and key not in reserved_keys}
        if (intensity := row.parse_number("intensity")) is not None:
            columns["intensity"] = f"{intensity:g}"
        photo = Photo(row["path"], row.resolve_path(), row["subject"], columns, _parse_eyes(row))
        if (previous := photos.setdefault(photo.path.resolve(), photo)) is not photo:
            is_same_subject = normalise_name(previous.subject) == normalise_name(photo.subject)
            conflict = (
                "twice" if is_same_subject else f"under '{previous.subject}' and '{photo.subject}'"
            )
            raise FexframeError(f"{row.location}: {row['path']} is listed {conflict}")
    return list(photos.values())


def _parse_eyes(row: Row) -> Array | None:
    numbers = [row.parse_number(column) for column in EYE_COLUMNS]
    if all(number is None for number in numbers):
        return None
    if None in numbers:
        raise FexframeError(
            f"{row.location}: {', '.join(EYE_COLUMNS)} must be all set or all blank"
        )
    eyes = np.array(numbers, np.float64).reshape(2, 2)
    # Tools differ in their left-right convention; in an upright image the x order is unambiguous.
    return eyes[np.argsort(eyes[:, 0])]

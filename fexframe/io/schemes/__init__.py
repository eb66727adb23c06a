"""Maps a file's points to the standard names. Each scheme is a TOML file in this directory."""

import functools
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, get_args

import attrs
import numpy as np

from fexframe.data import LANDMARKS, Array
from fexframe.errors import FexframeError, ScanError, format_suggestion
from fexframe.io.limits import read_text

type Points = Sequence[tuple[str, Array]]
"""Labels and (3,) positions in a file's order. A label may be blank; an unplaced point is NaN."""

SchemeName = Literal[
    "anatomical",
    "bosphorus",
    "bu3dfe",
    "bu3dfe-pose",
    "fexframe",
    "ibug",
    "ibug-regrouped",
    "ibug51",
]

_SCHEME_DIRECTORY = Path(__file__).parent
_POSITIONAL_SCHEMES = ("fexframe", "ibug", "ibug-regrouped", "ibug51", "bu3dfe")
_SIDE_ABBREVIATIONS = {"l": "left", "r": "right", "lt": "left", "rt": "right"}


@attrs.frozen
class Scheme:
    """A mapping from a file's points to the standard landmarks.

    Attributes:
        name: The scheme's name in messages.
        sources: For each name, labels or positions counted from 1. Several are averaged.
        points: The point count that a file must have, or None for any.
    """

    name: str
    sources: Mapping[str, list[int | str]]
    points: int | None = None

    def apply(self, points: Points) -> dict[str, Array]:
        """Name a face's points.

        Args:
            points: The labelled points, in the file's order.

        Returns:
            The (3,) landmarks by standard name, without those whose sources are missing.
        """
        if self.points not in (None, len(points)):
            raise ScanError(
                f"there are {len(points)} points, but the scheme '{self.name}' has {self.points}"
            )
        points_by_source: dict[int | str, Array] = {
            _normalise_label(label): point for label, point in points
        }
        points_by_source |= {index: point for index, (_, point) in enumerate(points, 1)}
        landmarks = {}
        for name, sources in self.sources.items():
            source_points = [points_by_source[key] for key in sources if key in points_by_source]
            if (
                source_points
                and not np.isnan(mean := sum(source_points, np.zeros(3)) / len(source_points)).any()
            ):
                landmarks[name] = mean
        return landmarks


def load_scheme(name: str | Path) -> Scheme:
    """Load a landmark scheme.

    Args:
        name: A built-in scheme's name, or the path of a .toml file.

    Returns:
        The validated scheme.
    """
    if str(name).lower().endswith(".toml"):
        return _read_scheme(Path(name))
    return _load_built_in_scheme(Path(name).name.lower())


def name_points(points: Points, scheme: Scheme | None = None) -> dict[str, Array]:
    """Give a face's points the standard names, where these can be inferred.

    Args:
        points: The labelled points, in the file's order.
        scheme: The names to apply. By default, standard and anatomical labels are recognised and
            others are kept. Numbered points take the built-in scheme of their count with the
            smallest Procrustes residual; if there is none, they are named "1", "2" and so on.

    Returns:
        The placed (3,) points, by name.
    """
    points = _sort_by_label_number(points)
    if scheme:
        return scheme.apply(points)
    if _parse_label_numbers(points) is not None or not any(label for label, _ in points):
        schemes = [
            item
            for item in map(_load_built_in_scheme, _POSITIONAL_SCHEMES)
            if item.points == len(points)
        ]
        if schemes:
            from fexframe.geometry.head.landmark_validation import compute_procrustes_residual

            return min((item.apply(points) for item in schemes), key=compute_procrustes_residual)
        points = [("", point) for _, point in points]
    landmarks: dict[str, Array] = {}
    visited_labels: set[str] = set()
    for position, (label, point) in enumerate(points, 1):
        if any(map(math.isnan, point.tolist())):
            continue
        # Two labels for one landmark, such as nasion and sellion: the second keeps its label.
        standard_name = _build_synonym_index().get(_normalise_label(label), label)
        is_synonym = standard_name in landmarks and _normalise_label(label) not in visited_labels
        name = (label if is_synonym else standard_name) or str(position)
        visited_labels.add(_normalise_label(label))
        if name in landmarks and not np.array_equal(landmarks[name], point):
            raise ScanError(f"the landmark '{label}' is given twice, with different coordinates")
        landmarks[name] = point
    return landmarks


def _parse_label_numbers(points: Points) -> list[int] | None:
    """Return the labels' numbers if all are one prefix and a number, as `F-3` is."""
    matches = [re.fullmatch(r"(.*?)(\d{1,9})", label) for label, _ in points]
    labels = list(filter(None, matches))
    if len(labels) < len(points) or len({label[1] for label in labels}) != 1:
        return None
    return [int(label[2]) for label in labels]


def _sort_by_label_number(points: Points) -> Points:
    """Sort consecutively numbered points, so that the order of rows has no effect."""
    numbers = _parse_label_numbers(points)
    if numbers and sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers))):
        return [points[index] for index in np.argsort(numbers)]
    return points


@functools.lru_cache(maxsize=1024)
def _normalise_label(label: str) -> str:
    """Return the same key for `exR`, `R_ex` and `Ex (right)`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    return " ".join(sorted(_SIDE_ABBREVIATIONS.get(word, word) for word in words))


@functools.cache
def _build_synonym_index() -> dict[int | str, str]:
    sources = _load_built_in_scheme("anatomical").sources
    return {key: name for name in LANDMARKS for key in (_normalise_label(name), *sources[name])}


@functools.cache
def _load_built_in_scheme(name: str) -> Scheme:
    names = get_args(SchemeName)
    if name not in names:
        raise FexframeError(
            f"there is no landmark scheme '{name}'; {format_suggestion(name, names)}"
        )
    return _read_scheme(_SCHEME_DIRECTORY / f"{name}.toml")


def _read_scheme(path: Path) -> Scheme:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise FexframeError(f"{path.name} is not valid TOML: {error}") from error
    if not isinstance(table.get("landmarks"), dict) or table.keys() - {"landmarks", "points"}:
        raise FexframeError(f"{path.name} must contain only [landmarks] and, optionally, `points`")
    sources = {}
    for name, value in table["landmarks"].items():
        items = value if isinstance(value, list) else [value]
        if name not in LANDMARKS:
            raise FexframeError(
                f"{path.name}: no landmark is '{name}'; {format_suggestion(name, LANDMARKS)}"
            )
        if not all(isinstance(item, str) or (type(item) is int and item > 0) for item in items):
            raise FexframeError(f"{path.name}: {name} must be a label, or a number counted from 1")
        sources[name] = [
            _normalise_label(item) if isinstance(item, str) else item for item in items
        ]
    return Scheme(path.stem, sources, table.get("points"))

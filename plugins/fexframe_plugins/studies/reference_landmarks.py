"""Loads a dataset's supplied landmarks as the ground truth of a study."""

from collections.abc import Sequence

from fexframe.data import LANDMARKS, Landmarks, Record
from fexframe.errors import ConfigError, FexframeError, format_error

MIN_LANDMARK_COUNT = 3


def load_reference_landmarks(records: Sequence[Record]) -> tuple[dict[str, Landmarks], list[str]]:
    """Return by id the standard landmarks of `records`, and a line for each unreadable file.

    Scans with fewer than `MIN_LANDMARK_COUNT` standard landmarks are omitted.
    """
    references: dict[str, Landmarks] = {}
    failures = []
    for record in records:
        try:
            supplied_landmarks = record.scan.landmarks()
        except (FexframeError, OSError) as error:
            failures.append(f"{record.id}: {format_error(error)}")
            continue
        names = [name for name in LANDMARKS if name in supplied_landmarks]
        if len(names) >= MIN_LANDMARK_COUNT:
            references[record.id] = {name: supplied_landmarks[name] for name in names}
    return references, failures


def require_reference_landmarks(records: Sequence[Record], message: str) -> None:
    """Raise a `ConfigError` that starts with `message` if none of `records` has references."""
    failures = []
    for record in records:
        references, record_failures = load_reference_landmarks([record])
        if references:
            return
        failures += record_failures
    hint = "set dataset.landmarks to a file, or to `true` for the `people` dataset"
    raise ConfigError(f"{message}; {failures[0] if failures else hint}")

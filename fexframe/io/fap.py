"""Reads MPEG-4 facial animation parameters (FAPs) from ASCII `.fap` files."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.limits import open_input
from fexframe.io.text import escape_bytes, strip_byte_order_mark

EXPRESSIONS = ("happiness", "sadness", "anger", "fear", "disgust", "surprise")
"""The expressions that FAP 2 selects, numbered from 1."""

VISEMES = ("p", "f", "th", "t", "k", "sh", "s", "n", "r", "a", "e", "i", "o", "u")
"""The visemes that FAP 1 selects, numbered from 1. Each is named after one of its phonemes."""

_FAP_COUNT = 68
_MAX_WEIGHT = 63
# The number of values that Xface writes for each high-level FAP. Greta writes one.
_XFACE_VALUE_COUNTS = {1: 4, 2: 6}
_MAX_MAGNITUDE = 1e9

Unflagged = Literal["hold", "zero"]
_Line = tuple[int, list[str]]
"""A line number, and the tokens of that line."""


@attrs.frozen
class FapFrame:
    """The FAP values of one frame.

    Attributes:
        number: The zero-based frame number. A file may skip numbers.
        values: The low-level FAPs, 3 to 68, by number.
        visemes: FAP 1, as weights from 0 to 1 by name.
        expressions: FAP 2, as weights from 0 to 1 by name.
    """

    number: int
    values: Mapping[int, float]
    visemes: Mapping[str, float] = attrs.Factory(dict)
    expressions: Mapping[str, float] = attrs.Factory(dict)


@attrs.frozen
class FapSequence:
    """The `frames` of a file in ascending order, and their `rate` in frames per second."""

    rate: float
    frames: tuple[FapFrame, ...]

    @property
    def times(self) -> Array:
        """The time of each frame, in seconds from the first."""
        numbers = np.array([frame.number for frame in self.frames])
        return np.asarray((numbers - numbers[0]) / self.rate)


def read_fap(path: Path, unflagged: Unflagged = "hold") -> FapSequence:
    """Read the frames of a `.fap` file in the Xface or the Greta dialect.

    Args:
        path: The file to read.
        unflagged: The treatment of a FAP that a frame omits. "hold" keeps its last value; "zero"
            resets it, as Xface does.
    """
    with open_input(Path(path)) as file:
        # Nothing is decoded: only the name and comments, which are ignored, can be non-ASCII.
        content = strip_byte_order_mark(file.read(), Path(path))
        lines = [
            (line_number, list(map(escape_bytes, tokens)))
            for line_number, tokens in enumerate(map(bytes.split, content.splitlines()), start=1)
            if tokens and not tokens[0].startswith(b"#")
        ]
        rate, frame_count = _parse_header(lines[0][1] if lines else [])
        frames: list[FapFrame] = []
        values: dict[int, list[float]] = {}
        for flag_line, value_line in zip(lines[1::2], lines[2::2], strict=False):
            number, flagged_values = _parse_frame_lines(flag_line, value_line)
            if frames and number <= frames[-1].number:
                raise ScanError(
                    f"line {value_line[0]}: frame {number} follows {frames[-1].number}; "
                    "frame numbers must increase"
                )
            values = values | flagged_values if unflagged == "hold" else flagged_values
            frames.append(_build_frame(number, values, value_line[0]))
        if len(lines) % 2 == 0:
            raise ScanError(f"truncated file: the flags on line {lines[-1][0]} have no values")
        if not frames:
            raise ScanError("the file contains no frames")
        if frames[-1].number + 1 < frame_count:
            raise ScanError(f"truncated file: found {len(frames)} of {frame_count} frames")
        return FapSequence(rate, tuple(frames))


def _parse_header(tokens: list[str]) -> tuple[float, int]:
    """Return the frame rate and the frame count. The name is zero or more of the `tokens`."""
    try:
        version, *_, rate, frame_count = tokens
        if float(version) > 0 and 0.001 <= float(rate) <= 1000 and int(frame_count) >= 0:
            return float(rate), int(frame_count)
    except ValueError:
        pass
    raise ScanError(
        "not an ASCII .fap file: the header must give a version, a name, the frames per second and "
        f"the frame count, as in '2.1 smile 25 100'; got {' '.join(tokens)[:40]!r}"
    )


def _parse_frame_lines(flag_line: _Line, value_line: _Line) -> tuple[int, dict[int, list[float]]]:
    """Return the frame number, and the values of each flagged FAP."""
    line_number, tokens = flag_line
    if len(tokens) not in (_FAP_COUNT, _FAP_COUNT + 1) or set(tokens) - {"0", "1"}:
        raise ScanError(
            f"line {line_number} must contain {_FAP_COUNT} or {_FAP_COUNT + 1} flags, each 0 or 1; "
            f"got {len(tokens)} tokens, of which {sum(map(tokens.count, '01'))} are flags"
        )
    faps = [fap for fap, flag in enumerate(tokens, start=1) if flag == "1"]
    line_number, tokens = value_line
    frame_number, *values = (_parse_number(token, line_number) for token in tokens)
    if frame_number < 0 or not frame_number.is_integer():
        raise ScanError(f"line {line_number} must start with a frame number, not '{tokens[0]}'")
    counts = [1 if len(values) == len(faps) else _XFACE_VALUE_COUNTS.get(fap, 1) for fap in faps]
    if len(values) != sum(counts):
        raise ScanError(f"line {line_number} has {len(values)} values for {len(faps)} flags")
    iterator = iter(values)
    return int(frame_number), {
        fap: list(itertools.islice(iterator, count))
        for fap, count in zip(faps, counts, strict=True)
    }


def _parse_number(token: str, line_number: int) -> float:
    try:
        value = float(token)
    except ValueError:
        value = math.nan
    if not abs(value) < _MAX_MAGNITUDE:
        raise ScanError(
            f"line {line_number}: '{token[:20]}' is not a number of magnitude below "
            f"{_MAX_MAGNITUDE:g}"
        )
    return value


def _build_frame(number: int, values: Mapping[int, list[float]], line_number: int) -> FapFrame:
    viseme, expression = values.get(1, [0]), values.get(2, [0])
    visemes, expressions = [(viseme[0], float(_MAX_WEIGHT))], [(expression[0], float(_MAX_WEIGHT))]
    if len(viseme) > 1:
        visemes = [(viseme[0], viseme[2]), (viseme[1], _MAX_WEIGHT - viseme[2])]
    if len(expression) > 1:
        expressions = [(expression[0], expression[1]), (expression[2], expression[3])]
    return FapFrame(
        number,
        {fap: fap_values[0] for fap, fap_values in values.items() if 2 < fap <= _FAP_COUNT},
        _decode_weights(visemes, VISEMES, f"line {line_number}: viseme"),
        _decode_weights(expressions, EXPRESSIONS, f"line {line_number}: expression"),
    )


def _decode_weights(
    selections: list[tuple[float, float]], names: tuple[str, ...], error_prefix: str
) -> dict[str, float]:
    """Convert (one-based index, weight) `selections` to weights from 0 to 1 by name."""
    weights: dict[str, float] = {}
    for index, weight in selections:
        if index not in range(len(names) + 1):
            raise ScanError(f"{error_prefix} index must be 0 to {len(names)}, not {index:g}")
        if not 0 <= weight <= _MAX_WEIGHT:
            raise ScanError(f"{error_prefix} weight must be 0 to {_MAX_WEIGHT}, not {weight:g}")
        if index and weight:
            name = names[int(index) - 1]
            weights[name] = weights.get(name, 0) + weight / _MAX_WEIGHT
    return weights

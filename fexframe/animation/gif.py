"""Generates and encodes the frames of animated GIFs."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from fexframe.data import Array

MAX_DURATION_SECONDS = 60
"""A GIF is encoded in memory, so a longer sequence is truncated."""

# The GIF time unit is 10 ms, and browsers lengthen any frame shorter than two units.
_TICK_MS = 10
_MIN_FRAME_TICKS = 2
_MAX_TICKS = 1000 * MAX_DURATION_SECONDS // _TICK_MS
_TRANSITION_WEIGHTS = (0.3, 0.7)
_TRANSITION_MS, _NEUTRAL_MS, _PEAK_MS = 60, 150, 600

GifFrame = tuple[Array, int]
"""A uint8 image and its duration in milliseconds."""


def generate_expression_frames(
    neutral_image: Array,
    peak_images: dict[str, Array],
    render_expression: Callable[[str, float], Array],
) -> Iterator[GifFrame]:
    """Yield the onset, peak and offset frames of each expression in `peak_images`.

    `render_expression` takes an expression's name and a weight from 0 to 1.
    """
    for name, peak_image in peak_images.items():
        onset = [
            (render_expression(name, weight), _TRANSITION_MS) for weight in _TRANSITION_WEIGHTS
        ]
        yield from [(neutral_image, _NEUTRAL_MS), *onset, (peak_image, _PEAK_MS), *onset[::-1]]


def generate_timed_frames(
    times: Array, last_frame_seconds: float, render_frame: Callable[[int], Array]
) -> Iterator[GifFrame]:
    """Yield `render_frame(index)` at each of `times`, in seconds, at no more than 50 Hz."""
    ticks = np.rint(np.append(times, times[-1] + last_frame_seconds) * 1000 / _TICK_MS)
    ticks = np.minimum(ticks, _MAX_TICKS).astype(int)
    ticks[-1] = max(ticks[-1], _MIN_FRAME_TICKS)
    frame_index = 0
    for next_index in range(1, len(ticks)):
        if (duration_ticks := ticks[next_index] - ticks[frame_index]) >= _MIN_FRAME_TICKS:
            yield render_frame(frame_index), int(duration_ticks) * _TICK_MS
            frame_index = next_index


def encode_gif(frames: Iterable[GifFrame], palette_images: Sequence[Array]) -> bytes:
    """Encode `frames` as a looping GIF. One palette, from `palette_images`, prevents flicker."""
    palette = Image.fromarray(np.vstack(palette_images)[::3, ::3]).quantize(255)
    images, durations = [], []
    for image, duration_ms in frames:
        images.append(Image.fromarray(image).quantize(palette=palette, dither=Image.Dither.NONE))
        durations.append(duration_ms)
    buffer = io.BytesIO()
    images[0].save(
        buffer,
        "GIF",
        save_all=True,
        append_images=images[1:],
        duration=durations,
        loop=0,
        optimize=False,
    )
    return buffer.getvalue()

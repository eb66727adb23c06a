"""A convolutional regression network in NumPy, on (batch, row, column, channel) arrays."""

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided

from fexframe.data import Array

type Network = list[Array]
"""One (inputs + 1, outputs) matrix for each layer; the last row is the bias."""


@attrs.frozen
class Convolution:
    """A square convolution with one pixel of zero padding."""

    channel_count: int
    kernel_size: int
    stride: int


CONVOLUTIONS = (
    Convolution(16, 4, 2),
    Convolution(32, 4, 2),
    Convolution(32, 3, 1),
    Convolution(64, 4, 2),
    Convolution(64, 3, 1),
    Convolution(64, 4, 2),
)
_HIDDEN_UNIT_COUNT = 128


def get_layer_shapes(input_shape: tuple[int, int, int], output_count: int) -> list[tuple[int, int]]:
    """The matrix shapes of a `Network` for (height, width, channels) inputs."""
    height, width, channel_count = input_shape
    shapes = []
    for layer in CONVOLUTIONS:
        shapes.append((layer.kernel_size**2 * channel_count + 1, layer.channel_count))
        height, width = height // layer.stride, width // layer.stride
        channel_count = layer.channel_count
    shapes.append((height * width * channel_count + 1, _HIDDEN_UNIT_COUNT))
    return [*shapes, (_HIDDEN_UNIT_COUNT + 1, output_count)]


def run_network(
    network: Network, images: Array, tape: list[tuple[Array, Array]] | None = None
) -> Array:
    """The (batch, outputs) predictions. `tape` receives each layer's input matrix and output."""
    activations = images
    for index, weights in enumerate(network):
        if index < len(CONVOLUTIONS):
            windows = _extract_windows(activations, CONVOLUTIONS[index])
            inputs, shape = windows.reshape(-1, len(weights) - 1), windows.shape[:3]
        else:
            inputs, shape = activations.reshape(len(images), -1), (len(images),)
        activations = (inputs @ weights[:-1]).reshape(*shape, -1)
        activations += weights[-1]
        if index < len(network) - 1:
            np.maximum(activations, 0, out=activations)
        if tape is not None:
            tape.append((inputs, activations))
    return activations


def _extract_windows(activations: Array, layer: Convolution) -> Array:
    """The im2col view: (batch, row, column, kernel row, kernel column x channel)."""
    count, height, width, channel_count = activations.shape
    padded = np.zeros((count, height + 2, width + 2, channel_count), activations.dtype)
    padded[:, 1:-1, 1:-1] = activations
    size, stride = layer.kernel_size, layer.stride
    image_step, row_step, column_step, channel_step = padded.strides
    return as_strided(
        padded,
        (count, height // stride, width // stride, size, size * channel_count),
        (image_step, row_step * stride, column_step * stride, row_step, channel_step),
    )

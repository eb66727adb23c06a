"""Initialisation, backpropagation and parameter updates for a `Network`."""

import numpy as np
from numpy.random import Generator

from fexframe.data import Array
from fexframe.geometry import compile_kernel
from fexframe_plugins.landmarkers.cascade.network import CONVOLUTIONS, Network

_MOMENTUM, _SECOND_MOMENT_DECAY = 0.9, 0.99
_WEIGHT_DECAY = 0.03
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def initialise_network(shapes: list[tuple[int, int]], rng: Generator) -> Network:
    """He initialisation, with zero biases and a zero output layer."""
    network = [rng.normal(0, np.sqrt(2 / shape[0]), shape).astype(np.float32) for shape in shapes]
    for weights in network:
        weights[-1] = 0
    network[-1][:] = 0
    return network


def backpropagate_gradient(
    network: Network, tape: list[tuple[Array, Array]], gradient: Array
) -> list[Array]:
    """Each layer's gradient, from the `tape` of `run_network` and the gradient at the output."""
    gradients = []
    for index in reversed(range(len(network))):
        inputs, outputs = tape[index]
        rows = gradient.reshape(len(inputs), -1)
        gradients.append(np.vstack([inputs.T @ rows, np.ones(len(rows), rows.dtype) @ rows]))
        if index == 0:
            break
        previous_outputs = tape[index - 1][1]
        gradient = rows @ network[index][:-1].T
        if index < len(CONVOLUTIONS):
            layer = CONVOLUTIONS[index]
            windows = gradient.reshape(*outputs.shape[:3], layer.kernel_size, -1)
            gradient = _accumulate_windows(windows, layer.stride, previous_outputs.shape[3])
        gradient = gradient.reshape(previous_outputs.shape) * (previous_outputs > 0)
    return gradients[::-1]


class MuonOptimiser:
    """Muon (orthogonalised momentum) for hidden weights; Adam for biases and the output layer."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._momenta = [np.zeros_like(weights) for weights in network]
        self._adam_rows = [slice(-1, None)] * (len(network) - 1) + [slice(None)]
        self._second_moments = [
            np.zeros_like(weights[rows])
            for weights, rows in zip(network, self._adam_rows, strict=True)
        ]
        self._step_count = 0

    def apply_gradients(self, gradients: list[Array], learning_rate: float) -> None:
        """Update the network in place."""
        self._step_count += 1
        correction = (1 - _SECOND_MOMENT_DECAY**self._step_count) ** 0.5
        correction /= 1 - _MOMENTUM**self._step_count
        for index, (weights, gradient) in enumerate(zip(self._network, gradients, strict=True)):
            momentum, rows = self._momenta[index], self._adam_rows[index]
            second_moment = self._second_moments[index]
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            second_moment += (1 - _SECOND_MOMENT_DECAY) * (gradient[rows] ** 2 - second_moment)
            adam_step = correction * momentum[rows] / (np.sqrt(second_moment) + 1e-8)
            weights[rows] -= 0.5 * learning_rate * adam_step
            if index < len(gradients) - 1:
                nesterov = _MOMENTUM * momentum[:-1] + (1 - _MOMENTUM) * gradient[:-1]
                weights[:-1] *= 1 - learning_rate * _WEIGHT_DECAY
                weights[:-1] -= (
                    learning_rate * 0.2 * len(weights) ** 0.5 * _orthogonalise_matrix(nesterov)
                )


def _orthogonalise_matrix(matrix: Array) -> Array:
    """Bring the singular values of a tall matrix near 1, by Newton-Schulz iteration."""
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    for _ in range(4):
        gram = matrix.T @ matrix
        polynomial = cubic * gram + quintic * (gram @ gram)
        polynomial.flat[:: len(gram) + 1] += linear
        matrix = matrix @ polynomial
    return matrix


@compile_kernel
def _accumulate_windows(windows: Array, stride: int, channel_count: int) -> Array:
    """col2im: the adjoint of the window extraction in `run_network`."""
    count, height, width, size, length = windows.shape
    padded = np.zeros(
        (count, height * stride + 2, (width * stride + 2) * channel_count), windows.dtype
    )
    for image in range(count):
        for row in range(height):
            for column in range(width):
                for offset in range(size):
                    target = padded[image, row * stride + offset, column * stride * channel_count :]
                    source = windows[image, row, column, offset]
                    for index in range(length):
                        target[index] += source[index]
    return padded[:, 1:-1, channel_count:-channel_count].copy()

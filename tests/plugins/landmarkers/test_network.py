import numpy as np
import pytest
from scipy.signal import correlate

from fexframe_plugins.landmarkers.cascade.network import get_layer_shapes, run_network
from fexframe_plugins.landmarkers.cascade.optimisation import (
    MuonOptimiser,
    backpropagate_gradient,
    initialise_network,
)

INPUT_SHAPE = (16, 32, 2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def network(rng):
    return [rng.normal(0, shape[0] ** -0.5, shape) for shape in get_layer_shapes(INPUT_SHAPE, 3)]


def test_run_network_first_layer_equals_strided_correlation(network, rng):
    images, tape = rng.normal(size=(1, *INPUT_SHAPE)), []
    run_network(network, images, tape)
    padded_image = np.pad(images[0], ((1, 1), (1, 1), (0, 0)))
    response = correlate(padded_image, network[0][:-1, 5].reshape(4, 4, 2), "valid")[::2, ::2, 0]
    expected = np.maximum(response + network[0][-1, 5], 0)
    np.testing.assert_allclose(tape[0][1][0, ..., 5], expected, atol=1e-9)


def test_backpropagate_gradient_matches_finite_differences(network, rng):
    images, tape = rng.normal(size=(2, *INPUT_SHAPE)), []
    output_gradient = rng.normal(size=(2, 3))
    outputs = run_network(network, images, tape)
    for index, gradient in enumerate(backpropagate_gradient(network, tape, output_gradient)):
        step, perturbed_network = rng.normal(0, 1e-8, gradient.shape), list(network)
        perturbed_network[index] = network[index] + step
        loss_difference = (
            (run_network(perturbed_network, images) - outputs) * output_gradient
        ).sum()
        assert loss_difference == pytest.approx((gradient * step).sum(), rel=1e-3, abs=0)


def test_optimiser_fits_small_batch_from_random_weights(rng):
    network = initialise_network(get_layer_shapes(INPUT_SHAPE, 3), rng)
    images, targets = rng.normal(size=(4, *INPUT_SHAPE)).astype("f4"), rng.normal(size=(4, 3))
    optimiser = MuonOptimiser(network)
    for learning_rate in np.linspace(4e-3, 0, 60).tolist():
        tape = []
        residuals = (run_network(network, images, tape) - targets).astype("f4")
        optimiser.apply_gradients(backpropagate_gradient(network, tape, residuals), learning_rate)
    assert np.abs(residuals).max() < 0.1

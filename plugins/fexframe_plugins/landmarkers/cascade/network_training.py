"""Trains the region networks by stochastic gradient descent on augmented depth images."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
from numpy.random import Generator

from fexframe.data import Array
from fexframe_plugins.landmarkers.cascade.anatomy_augmentation import (
    add_skin_folds,
    augment_eyes,
    augment_mouth_interior,
)
from fexframe_plugins.landmarkers.cascade.depth_image import DepthImage
from fexframe_plugins.landmarkers.cascade.image_augmentation import augment_colour, augment_depth
from fexframe_plugins.landmarkers.cascade.network import Network, run_network
from fexframe_plugins.landmarkers.cascade.optimisation import MuonOptimiser, backpropagate_gradient
from fexframe_plugins.landmarkers.cascade.points import LOWER_MARGINS, UPPER_MARGINS, get_indices
from fexframe_plugins.landmarkers.cascade.regions import (
    EYE,
    OUTPUT_UNIT_MM,
    REGIONS,
    SHAPE_CHANNEL_COUNT,
    InputMaps,
    Region,
)
from fexframe_plugins.landmarkers.cascade.warp_augmentation import warp_randomly

type Example = tuple[DepthImage, Array]
"""An image and its (73, 3) points, in the canonical frame."""
type _View = tuple[InputMaps, Array]

_BATCH_SIZE = 16
# Augmenting a view costs far more than cropping it, so recent views are cropped repeatedly.
_REPLAY_VIEW_COUNT, _STEPS_PER_BATCH = 384, 6
_COLOUR_PROBABILITY = 0.55
_HUBER_DELTA = 0.5 / OUTPUT_UNIT_MM
_AXIS_WEIGHTS = np.array([1, 1, 0.3], np.float32)
_APERTURE_WEIGHT = 1.5
_WARM_UP_BATCH_COUNT = 8
_LIPS = get_indices(*range(49, 69))


def train_networks(
    networks: Mapping[str, Network],
    examples: Sequence[Example],
    view_count: int,
    learning_rate: float,
    seed: int,
) -> Iterator[float]:
    """Update `networks` in place, and yield the completed fraction after each batch of views.

    Each network has its own random stream, so its result does not depend on the other networks.
    """
    view_rng, *region_rngs = np.random.default_rng(seed).spawn(1 + len(REGIONS))
    trainers = [
        _RegionTrainer(region, networks[region.name], rng)
        for region, rng in zip(REGIONS, region_rngs, strict=True)
        if region.name in networks
    ]
    probabilities = _compute_sampling_probabilities(examples)
    replay_buffer: deque[_View] = deque(maxlen=_REPLAY_VIEW_COUNT)
    batch_count = -(-view_count // _BATCH_SIZE)
    for batch_index in range(batch_count):
        for index in view_rng.choice(len(examples), _BATCH_SIZE, p=probabilities):
            image, points = augment_example(examples[index], view_rng)
            replay_buffer.append((InputMaps.from_image(image), points))
        warm_up, decay = (batch_index + 1) / _WARM_UP_BATCH_COUNT, 1 - batch_index / batch_count
        for trainer in trainers:
            if batch_index == 0:
                trainer.centre_outputs(replay_buffer)
            for _ in range(_STEPS_PER_BATCH):
                trainer.run_step(replay_buffer, learning_rate * min(warm_up, 1.2 * decay, 1))
        yield (batch_index + 1) / batch_count


class _RegionTrainer:
    def __init__(self, region: Region, network: Network, rng: Generator) -> None:
        self._region, self._network, self._rng = region, network, rng
        self._optimiser = MuonOptimiser(network)

    def centre_outputs(self, views: Sequence[_View]) -> None:
        """Remove the mean residual: the mean shape, or the offset of a new landmark convention."""
        crops, targets = self._sample_batch(views)
        self._network[-1][-1] += (targets - run_network(self._network, crops)).mean(0)

    def run_step(self, views: Sequence[_View], learning_rate: float) -> None:
        crops, targets = self._sample_batch(views)
        tape: list[tuple[Array, Array]] = []
        residuals = run_network(self._network, crops, tape) - targets
        gradient = _compute_loss_gradient(residuals, self._region)
        self._optimiser.apply_gradients(
            backpropagate_gradient(self._network, tape, gradient), learning_rate
        )

    def _sample_batch(self, views: Sequence[_View]) -> tuple[Array, Array]:
        # The eye network is shared by both eyes, so its batch size is doubled.
        indices = self._rng.integers(len(views), size=_BATCH_SIZE * (1 + (self._region is EYE)))
        samples = [
            _sample_crop(views[index], self._region, position % 2 == 1, self._rng)
            for position, index in enumerate(indices)
        ]
        crops, targets = zip(*samples, strict=True)
        return np.array(crops), np.array(targets)


def augment_example(example: Example, rng: Generator) -> Example:
    image, points = example
    colour = image.colour if rng.random() < _COLOUR_PROBABILITY else None
    image, points = warp_randomly(attrs.evolve(image, colour=colour), points, rng)
    pixels = image.camera.project(points)
    augment_eyes(image, pixels, rng)
    augment_mouth_interior(image, pixels, rng)
    if rng.random() < 0.6:
        add_skin_folds(image, pixels, rng)
    points = image.camera.unproject(pixels)
    if colour is not None:
        image = augment_colour(image, points, rng)
    return augment_depth(image, points, rng), points


def _compute_sampling_probabilities(examples: Sequence[Example]) -> Array:
    """Oversample rare mouth shapes and lid gaps, by up to five times."""
    points = np.array([points for _, points in examples])
    lips = points[:, _LIPS] - points[:, _LIPS].mean(1, keepdims=True)
    aperture_heights = points[:, UPPER_MARGINS, 1] - points[:, LOWER_MARGINS, 1]
    weights = np.zeros(len(examples))
    for values in (lips.reshape(len(points), -1), aperture_heights):
        distances = np.linalg.norm(values - np.median(values, 0), axis=1)
        weights += np.clip(distances / (np.median(distances) + 1e-6), 0.8, 4)
    return np.asarray(weights / weights.sum())


def _sample_crop(
    view: _View, region: Region, is_mirrored: bool, rng: Generator
) -> tuple[Array, Array]:
    """A randomly displaced and scaled crop, and the network's target for it."""
    maps, points = view
    jitter = rng.normal(0, region.jitter_mm * np.exp(rng.normal(-0.15, 0.4)), 3)
    centre = region.compute_centre(points, is_mirrored) + jitter
    scale = np.exp(rng.normal(0, (0.04, 0.04, 0))) * (-1 if is_mirrored else 1, 1, 1)
    crop = maps.extract_crop(region, centre, scale)
    if rng.random() < 0.3:
        crop[..., SHAPE_CHANNEL_COUNT:] = 0
    target = (points[region.get_point_indices(is_mirrored)] - centre) / (scale * OUTPUT_UNIT_MM)
    return crop, target.ravel().astype(np.float32)


def _compute_loss_gradient(residuals: Array, region: Region) -> Array:
    """The gradient of a Huber loss on the coordinates and on the lid and lip gaps."""
    errors = residuals.reshape(len(residuals), -1, 3)
    gradient = np.clip(errors / _HUBER_DELTA, -1, 1) * _AXIS_WEIGHTS
    indices = region.point_indices
    _, upper = np.nonzero(UPPER_MARGINS[:, None] == indices)
    _, lower = np.nonzero(LOWER_MARGINS[:, None] == indices)
    aperture_gradient = np.clip((errors[:, upper, 1] - errors[:, lower, 1]) / _HUBER_DELTA, -1, 1)
    gradient[:, upper, 1] += _APERTURE_WEIGHT * aperture_gradient
    gradient[:, lower, 1] -= _APERTURE_WEIGHT * aperture_gradient
    return np.asarray(gradient.reshape(residuals.shape) / len(residuals))

"""Adds scanner artefacts, hair, occlusion and lighting to training images."""

import attrs
import cv2
import numpy as np
from numpy.random import Generator

from fexframe.data import LANDMARKS, Array
from fexframe_plugins.landmarkers.cascade.depth_image import DepthImage, blur_masked
from fexframe_plugins.landmarkers.cascade.points import LEFT_EYE, MOUTH, RIGHT_EYE
from fexframe_plugins.landmarkers.cascade.shape_augmentation import generate_smooth_noise

_NOSE_TIP = LANDMARKS.index("nose_tip")


def augment_depth(image: DepthImage, points: Array, rng: Generator) -> DepthImage:
    """Return `image` with random mouth filling, smoothing, noise, hair, occlusion and holes."""
    depth, mask, pixel_mm = image.depth, image.valid_mask, image.camera.pixel

    def generate_noise(wavelength_mm: float) -> Array:
        return generate_smooth_noise(rng, depth.shape, max(wavelength_mm / pixel_mm, 1))

    if rng.random() < 0.25:
        width, height, _ = np.ptp(points[MOUTH], axis=0)
        mouth = _draw_ellipse(image, points[MOUTH].mean(0), width * 0.7, height * 0.6 + 1)
        structuring_element = np.ones(
            (2 * int(rng.uniform(1.5, 3 + 0.4 * height) / pixel_mm) + 1, 1)
        )
        closed_depth = cv2.morphologyEx(
            np.where(mask > 0, depth, -99), cv2.MORPH_CLOSE, structuring_element
        )
        fill_weight = mouth * (closed_depth > -99)
        depth = depth + fill_weight * (closed_depth - depth) * np.maximum(
            rng.uniform(0.5, 0.95), 1 - mask
        )
        mask = np.where(fill_weight > 0.99, np.float32(1), mask)
    if rng.random() < 0.18:
        roughness = 2 + rng.uniform(0.1, 0.5) * generate_noise(rng.uniform(3, 7))
        depth = depth + _draw_beard(image, points, rng) * rng.uniform(0, 2.5) * roughness
    if rng.random() < 0.75:
        depth = blur_masked(depth, mask, max(rng.uniform(0.5, 2.2) / pixel_mm, 0.3))
    if pixel_mm < 2 and rng.random() < 0.2:  # The facets of a coarse mesh.
        factor = pixel_mm / rng.uniform(2, 3.5)
        coarse_size = [round(side * factor) for side in image.camera.size]
        coarse_image = cv2.resize(np.dstack([depth * mask, mask]), coarse_size)
        weighted_depth, weight = cv2.split(cv2.resize(coarse_image, image.camera.size))
        depth = np.where(weight > 0.1, weighted_depth / np.maximum(weight, 0.1), depth)
    for wavelength_mm, amplitude_mm in ((2, 0.3), (4.5, 0.35), (12, 0.7)):
        if rng.random() < 0.6:
            depth = depth + generate_noise(wavelength_mm) * (amplitude_mm * rng.random() ** 2)

    centre = points[_NOSE_TIP] + rng.normal(0, 5, 3)
    if (random_value := rng.random()) < 0.5:
        exterior_weight = 1 - _draw_ellipse(
            image, centre, rng.uniform(62, 100), rng.uniform(70, 120)
        )
        if random_value < 0.25:
            mask = mask * (exterior_weight < 0.3)
        else:
            coarse_noise = 8 * generate_noise(30)
            hair = 6 + coarse_noise + 2 * generate_noise(7)
            depth = np.where(mask > 0, depth + exterior_weight * hair, coarse_noise - 70)
            mask = np.maximum(mask, exterior_weight > 0.5)
    if rng.random() < 0.08:
        depth = depth + _draw_occluder(image, rng) * (rng.uniform(4, 20) + 2 * generate_noise(8))
    if rng.random() < 0.1:  # A scanner to one side does not record the far cheek.
        offset = (rng.choice([-1, 1]) * rng.uniform(95, 120), rng.normal(0, 30), 0)
        mask = mask * (_draw_ellipse(image, centre + offset, 60, 200) == 0)
    if rng.random() < 0.2:
        mask = mask * (generate_noise(rng.uniform(4, 16)) < rng.uniform(1.2, 2))
    if rng.random() < 0.05:
        eyes = sum(
            _draw_ellipse(image, points[eye].mean(0), 14, 7) for eye in (RIGHT_EYE, LEFT_EYE)
        )
        mask = mask * (eyes * (1 + generate_noise(8)) < 0.9)
    return attrs.evolve(image, depth=depth.astype("f4"), valid_mask=mask.astype("f4"))


def augment_colour(image: DepthImage, points: Array, rng: Generator) -> DepthImage:
    """Lighting, beards, exposure, saturation, blur, noise and an offset against the depth."""
    assert image.colour is not None
    rgb, shape = image.colour, image.depth.shape

    def generate_noise(wavelength: float) -> Array:
        return generate_smooth_noise(rng, shape, wavelength)

    if rng.random() < 0.03:  # False colour, which is unrelated to the face.
        rgb = np.dstack([0.5 + 0.1 * generate_noise(rng.uniform(3, 40)) for _ in range(3)])
    log_gain = 0.25 * rng.random() * generate_noise(50) + 0.06 * rng.random() * generate_noise(8)
    if rng.random() < 0.5:
        for order in ((1, 0), (0, 1)):
            slope = cv2.Sobel(image.depth, -1, *order, scale=1 / 8)
            log_gain += rng.normal(0, 0.25) * np.clip(slope, -1, 1)
        concavity = np.clip(image.depth - cv2.blur(image.depth, (11, 11)), -4, 1)
        log_gain += rng.uniform(0, 0.2) * concavity
    if rng.random() < 0.2:
        log_gain -= (
            _draw_beard(image, points, rng) * rng.random() * (1 + 0.25 * generate_noise(1.5))
        )
    if rng.random() < 0.1:
        log_gain += _draw_occluder(image, rng) * (rng.normal(-0.5, 0.7) + 0.2 * generate_noise(3))
    rgb = rgb * cv2.merge([np.exp(log_gain)] * 3)
    rgb = cv2.exp(cv2.log(np.maximum(rgb, 1e-3)) * float(np.exp(rng.normal(0, 0.25))))
    log_exposure = rng.normal(-0.1, 0.3) if rng.random() < 0.75 else rng.uniform(-2.8, 1.5)
    saturation = rng.uniform(0.5, 1.3) if rng.random() < 0.92 else 0
    gains = np.exp(log_exposure + rng.normal(0, 0.06, 3))
    rgb = cv2.transform(rgb, (saturation * np.eye(3) + (1 - saturation) / 3) * gains)
    matrix = np.column_stack([np.eye(2), rng.normal(0, 0.5 * rng.random(), 2)])
    rgb = cv2.warpAffine(rgb, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.3:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.8))
    rgb += cv2.merge([0.015 * rng.random() ** 2 * generate_noise(1.5)] * 3)
    return attrs.evolve(image, colour=np.rint(np.clip(rgb, 0, 1) * 255) / 255)


def _draw_ellipse(image: DepthImage, centre: Array, half_width: float, half_height: float) -> Array:
    """A mask that is 1 inside and falls to 0 at the boundary."""
    camera = image.camera
    column, row, _ = camera.project(centre)
    dx = ((np.arange(camera.size[0]) - column) * camera.pixel / half_width).astype(np.float32)
    dy = ((np.arange(camera.size[1]) - row) * camera.pixel / half_height).astype(np.float32)
    return np.asarray(np.clip(2.5 * (1 - dx**2) - 2.5 * dy[:, None] ** 2, 0, 1))


def _draw_occluder(image: DepthImage, rng: Generator) -> Array:
    """Return a random elliptical occlusion mask of the size of `image`."""
    return _draw_ellipse(image, rng.uniform(-60, 60, 3), rng.uniform(5, 25), rng.uniform(5, 30))


def _draw_beard(image: DepthImage, points: Array, rng: Generator) -> Array:
    centre, (width, height, _) = points[MOUTH].mean(0), np.ptp(points[MOUTH], axis=0)
    jaw = _draw_ellipse(image, centre - (0, 22, 0), rng.uniform(35, 80), 35 + height / 2)
    return np.asarray(jaw * (1 - _draw_ellipse(image, centre, 0.58 * width, 0.65 * height + 1)))

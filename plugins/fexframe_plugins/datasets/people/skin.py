"""Generates a subject's texture: skin colour, hair, and high-frequency detail for optical flow."""

import cv2
import numpy as np

from fexframe.data import Array, Mesh
from fexframe_plugins.datasets.people.bust import build_bust
from fexframe_plugins.datasets.people.canvas import TEXTURE_SIZE, Canvas, build_uv_atlas
from fexframe_plugins.datasets.people.features import draw_brows, draw_eyes, draw_lips, draw_nose

_SKIN_PALETTE = np.array(
    [(236, 196, 172), (226, 178, 150), (200, 150, 114), (160, 110, 80), (112, 74, 56)]
)
_HAIR_PALETTE = np.array([(30, 25, 24), (52, 37, 29), (84, 58, 40), (118, 70, 42), (146, 114, 74)])
_IRIS_PALETTE = np.array([(58, 36, 24), (92, 60, 34), (104, 92, 54), (86, 108, 90), (88, 116, 142)])
_TEXTURE_SHAPE = (TEXTURE_SIZE, TEXTURE_SIZE)


def generate_textured_mesh(vertices: Array, rng: np.random.Generator) -> Mesh:
    """Return a mesh on the bust `vertices`, with a random texture that includes the eyes."""
    pigmentation = rng.uniform()
    skin_rgb = _interpolate_palette(_SKIN_PALETTE, pigmentation) * rng.uniform(0.99, 1.01, 3)
    hair_rgb = _interpolate_palette(_HAIR_PALETTE, rng.uniform() * (1 - pigmentation**2))
    iris_rgb = _interpolate_palette(_IRIS_PALETTE, rng.uniform() * (1 - pigmentation))
    canvas = Canvas(_generate_base_texture(skin_rgb, hair_rgb, rng))
    _draw_freckles(canvas, skin_rgb, rng)
    draw_nose(canvas, skin_rgb)
    draw_lips(canvas, skin_rgb, rng)
    draw_brows(canvas, 0.8 * hair_rgb, rng)
    draw_eyes(canvas, skin_rgb, iris_rgb, rng)
    texture = _composite_hair(canvas.image, hair_rgb, rng)
    atlas = build_uv_atlas()
    uv = (atlas.pixel_coordinates + 0.5) / (TEXTURE_SIZE, -TEXTURE_SIZE) + (0, 1)
    return Mesh(vertices, atlas.triangles, uv[atlas.triangles], (texture,))


def _interpolate_palette(palette: Array, fraction: float) -> Array:
    stops = np.linspace(0, 1, len(palette))
    return np.array([np.interp(fraction, stops, channel) for channel in palette.T])


def _generate_base_texture(skin_rgb: Array, hair_rgb: Array, rng: np.random.Generator) -> Array:
    template, positions = build_bust(), build_uv_atlas().position_map
    symmetric_positions = np.dstack([abs(positions[..., 0]), positions[..., 1:]])

    def evaluate_gaussian(point: str, *radii_mm: float) -> Array:
        centre = template.vertices[template.feature_points[point]]
        offsets = (symmetric_positions - centre) / radii_mm
        return np.asarray(np.exp(-np.einsum("ijk,ijk->ij", offsets, offsets)))

    def generate_noise(grid_size: int, image_size: int = len(positions)) -> Array:
        grid = rng.standard_normal((grid_size, grid_size), np.float32)
        return np.asarray(cv2.resize(grid, (image_size,) * 2, interpolation=cv2.INTER_CUBIC))

    redness = evaluate_gaussian("5.3", 22, 24, 30) + 0.7 * evaluate_gaussian("9.3", 16, 14, 20)
    redness *= rng.uniform(0.4, 1.2)
    redness += 0.14 * generate_noise(40) + 0.12 * generate_noise(110)
    shadow = evaluate_gaussian("3.11", 9, 10, 14) + 0.7 * evaluate_gaussian("3.13", 17, 6, 14)
    shadow *= rng.uniform(0.6, 1.2)
    shadow += 0.5 * evaluate_gaussian("3.9", 15, 6, 14) + 0.06 * generate_noise(24)
    beard = evaluate_gaussian("2.1", 52, 30, 60) + 0.8 * evaluate_gaussian("8.1", 24, 9, 20)
    beard_alpha = max(rng.uniform(-0.3, 0.25), 0) * np.minimum(beard, 1)[..., None]
    gains = 1 - redness[..., None] * (0, 0.09, 0.07) - shadow[..., None] * (0.17, 0.2, 0.18)
    image = cv2.convertScaleAbs(skin_rgb * gains * (1 - beard_alpha) + beard_alpha * hair_rgb)
    noise = 0.016 * generate_noise(TEXTURE_SIZE // 2, TEXTURE_SIZE)
    noise += 0.014 * generate_noise(TEXTURE_SIZE // 5, TEXTURE_SIZE)
    noise_gains = cv2.merge([cv2.convertScaleAbs(noise, alpha=200, beta=200)] * 3)
    return np.asarray(cv2.multiply(cv2.resize(image, _TEXTURE_SHAPE), noise_gains, scale=1 / 200))


def _draw_freckles(canvas: Canvas, skin_rgb: Array, rng: np.random.Generator) -> None:
    for max_count, width_mm, opacity in ((500, 0.4, 0.25), (160, 0.8, 0.3), (4, 1.2, 0.6)):
        count = 1 + int(max_count * rng.uniform() ** 2)
        centres = np.clip(rng.normal((0, -32), (34, 32), (count, 1, 2)), (-58, -92), (58, 50))
        segments = np.hstack([centres, centres + 0.1])
        canvas.draw_shapes(segments, skin_rgb * (0.66, 0.52, 0.44), opacity, 0.3, width_mm)


def _composite_hair(texture: Array, hair_rgb: Array, rng: np.random.Generator) -> Array:
    """Return `texture` with radial strands of `hair_rgb` outside a random hairline."""
    x, y, z = build_uv_atlas().position_map.transpose(2, 0, 1)
    frontal_distance = y - rng.uniform(62, 72) + rng.uniform(0.001, 0.004) * x**2
    side_distance = np.minimum(-z - 48 + 0.45 * np.minimum(y, 40), y + rng.choice([22, 28, 130]))
    side_distance = np.minimum(side_distance, np.where(y < -22, -z - 66, side_distance))
    signed_distance = np.maximum(frontal_distance, side_distance).astype(np.float32)
    signed_distance = cv2.resize(signed_distance, (TEXTURE_SIZE // 2,) * 2)
    polar_noise = cv2.resize(rng.standard_normal((700, 9), np.float32), (64, 700))
    polar_noise += cv2.resize(rng.standard_normal((90, 5), np.float32), (64, 700))
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    centre = (TEXTURE_SIZE / 4, TEXTURE_SIZE / 4)
    strands = cv2.warpPolar(polar_noise, signed_distance.shape, centre, 0.36 * TEXTURE_SIZE, flags)
    alpha = cv2.resize(np.clip(0.4 + (signed_distance + 1.3 * strands) / 6, 0, 1), _TEXTURE_SHAPE)
    channels = [cv2.convertScaleAbs(strands, alpha=0.14 * value, beta=value) for value in hair_rgb]
    hair_image = cv2.resize(cv2.merge(channels), _TEXTURE_SHAPE)
    return np.asarray(cv2.blendLinear(hair_image, texture, alpha, 1 - alpha))

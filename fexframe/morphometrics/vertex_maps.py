"""Per-vertex values on an untextured face, as an image with a colour bar or as PLY."""

import functools

import attrs
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fexframe.data import Array, Mesh, Template
from fexframe.geometry.camera import Camera
from fexframe.geometry.raster import interpolate
from fexframe.geometry.surface import normalise_vectors, vertex_normals
from fexframe.morphometrics.atlas import build_atlas

# Lightness is monotonic in the magnitude, so that a greyscale print stays readable.
_SEQUENTIAL_COLOURS = ("f4f1ea", "fbe08a", "f9a245", "e8553a", "b01f5f", "5a167e", "1d1147")
_DIVERGING_COLOURS = ("0b3d7a", "2f7fbc", "9bc9e0", "f4f1ea", "f5b08c", "d1513f", "7a0c24")
_MISSING_GREY, _HATCH_GREY = 170, 120
_LIGHT_DIRECTION = normalise_vectors(np.array([0.0, 0.35, 1.0]))  # equal on both sides
_FACE_SIZE = (360, 440)
_MARGIN_FACTOR = 1.2
_LEGEND_HEIGHT = 76
_TEXT_COLOUR = (28, 36, 48)


@attrs.frozen
class ColourScale:
    """A linear colour scale. Values beyond it take the colour of its end.

    Attributes:
        limit: The value at the upper end.
        signed: The scale is blue to red from minus `limit`; otherwise light to dark from 0.
        label: The text under the colour bar, with the unit.
    """

    limit: float = attrs.field(validator=attrs.validators.gt(0))
    signed: bool = False
    label: str = "mm"

    def compute_colours(self, values: Array) -> Array:
        """Return the (..., 3) uint8 RGB colours of `values`; grey for NaN."""
        colours = _build_palette(self.signed)[0, self.quantise_values(values).astype(np.uint8)]
        return np.where(np.isnan(values)[..., None], np.uint8(_MISSING_GREY), colours)

    def quantise_values(self, values: Array) -> Array:
        """Return the palette index of each of `values`, which truncation rounds."""
        low = -self.limit * self.signed
        fractions = (np.nan_to_num(values) - low) / (self.limit - low)
        return np.asarray(fractions.clip(0, 1) * 255 + 0.5)


def render_vertex_map(
    vertices: Array, template: Template, values: Array, scale: ColourScale
) -> Array:
    """Return a frontal uint8 RGB image of a map, with a colour bar and the subject's sides.

    Args:
        vertices: (n, 3) in the topology of `template`, upright, as `load_matches` gives them.
        values: (n,) values. NaN is drawn in hatched grey.
        scale: The colours of the values.
    """
    face_vertices = vertices[build_atlas(template).regions["face"]]
    low, high = face_vertices.min(0), face_vertices.max(0)
    camera = Camera(
        (low + high) / 2, _MARGIN_FACTOR * max((high - low)[:2] / _FACE_SIZE), _FACE_SIZE
    )
    view = camera.view(Mesh(vertices, template.triangles))
    diffuse = np.abs(vertex_normals(vertices, template.triangles) @ _LIGHT_DIRECTION)
    channels = [scale.quantise_values(values), 255 * (0.5 + 0.5 * diffuse), 255 * np.isnan(values)]
    planes = interpolate(np.column_stack(channels), template.triangles, view).astype(np.uint8)
    levels, brightness, missing = cv2.split(planes)
    image = cv2.LUT(cv2.merge([levels] * 3), _build_palette(scale.signed))
    # Any interpolated contribution of a missing vertex would show a false value.
    cv2.copyTo(_draw_hatching(), missing, image)
    image = cv2.multiply(image, cv2.merge([brightness] * 3), scale=1 / 255)
    # Blurring the mask antialiases the silhouette at a fraction of the cost of supersampling.
    background = np.where(view.mask, np.uint8(0), np.uint8(255))
    background = cv2.max(background, cv2.blur(background, (3, 3)))
    image = cv2.add(image, cv2.multiply(~image, cv2.merge([background] * 3), scale=1 / 255))
    return np.vstack([image, _draw_legend(scale)])


def encode_map_ply(vertices: Array, triangles: Array, values: Array, scale: ColourScale) -> bytes:
    """Return a binary PLY of (n, 3) `vertices` and (m, 3) `triangles`, coloured by `scale`.

    The (n,) `values` are the vertex property `quality`, which MeshLab reads.
    """
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment colour scale {-scale.limit * scale.signed + 0:g} to {scale.limit:g}",
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "property float quality",
        f"element face {len(triangles)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    vertex_rows = np.empty(len(vertices), [("xyz", "<f4", 3), ("rgb", "u1", 3), ("value", "<f4")])
    vertex_rows["xyz"], vertex_rows["value"] = vertices, values
    vertex_rows["rgb"] = scale.compute_colours(values)
    face_rows = np.empty(len(triangles), [("count", "u1"), ("indices", "<i4", 3)])
    face_rows["count"], face_rows["indices"] = 3, triangles
    return "\n".join(header).encode() + vertex_rows.tobytes() + face_rows.tobytes()


@functools.cache
def _build_palette(signed: bool) -> Array:
    """Return a (1, 256, 3) uint8 lookup table."""
    codes = _DIVERGING_COLOURS if signed else _SEQUENTIAL_COLOURS
    stops = np.array([list(bytes.fromhex(code)) for code in codes])
    positions = np.linspace(0, 255, len(stops))
    channels = [np.interp(np.arange(256), positions, channel) for channel in stops.T]
    return np.dstack(channels).round().astype(np.uint8)


@functools.cache
def _draw_hatching() -> Array:
    rows, columns = np.indices(_FACE_SIZE[::-1])
    grey = np.where((rows + columns) % 8 < 2, _HATCH_GREY + 50, _MISSING_GREY + 50)
    return np.dstack([grey] * 3).astype(np.uint8)


@functools.lru_cache(maxsize=32)
def _draw_legend(scale: ColourScale) -> Array:
    width, margin, low = _FACE_SIZE[0], 30, -scale.limit * scale.signed
    pixels = np.full((_LEGEND_HEIGHT, width, 3), 255, np.uint8)
    pixels[22:34, margin:-margin] = scale.compute_colours(
        np.linspace(low, scale.limit, width - 2 * margin)
    )
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    draw_text = functools.partial(draw.text, fill=_TEXT_COLOUR, font=ImageFont.load_default(15))
    draw_text((4, 0), "Subject's right", anchor="la")
    draw_text((width - 4, 0), "Subject's left", anchor="ra")
    draw.rectangle((margin - 1, 21, width - margin, 34), outline=_TEXT_COLOUR)
    fractions = np.linspace(0, 1, 5 if scale.signed else 6)
    for fraction in fractions:
        column = margin - 1 + round(fraction * (width - 2 * margin + 1))
        value = low + fraction * (scale.limit - low)
        draw.line((column, 34, column, 38), _TEXT_COLOUR)
        draw_text((column, 38), f"{value + 0:.3g}" + "+" * int(fraction == 1), anchor="ma")
    draw_text((width // 2, 56), scale.label, anchor="ma")
    return np.asarray(image)

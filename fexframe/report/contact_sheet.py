"""Arranges captioned thumbnails in one image."""

from collections.abc import Sequence

import importlib_metadata
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fexframe.data import Array

_MAX_COLUMN_COUNT = 8
_CAPTION_HEIGHT = 34
_FONT_PATH = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"  # Pillow's default lacks accents


def build_contact_sheet(tiles: Sequence[tuple[Array, str, bool]]) -> Array:
    """Return `tiles` as one uint8 RGB image.

    Each is a uint8 image of one common size, a caption of two lines, and whether that is red.
    """
    image_height, width = tiles[0][0].shape[:2]
    height = image_height + _CAPTION_HEIGHT
    column_count = min(_MAX_COLUMN_COUNT, len(tiles))
    row_count = -(-len(tiles) // column_count)
    sheet = Image.new("RGB", (column_count * width, row_count * height), "white")
    font_path = importlib_metadata.distribution("matplotlib").locate_file(_FONT_PATH)
    font = ImageFont.truetype(str(font_path), 11)
    for index, (image, caption, is_red) in enumerate(tiles):
        tile = Image.new("RGB", (width - 4, height), "white")
        tile.paste(Image.fromarray(image))
        ImageDraw.Draw(tile).text(
            (3, image_height + 1), caption, "red" if is_red else "black", font
        )
        row, column = divmod(index, column_count)
        sheet.paste(tile, (column * width, row * height))
    return np.array(sheet)

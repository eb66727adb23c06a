"""Decodes and encodes photographs and textures."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fexframe.data import Array
from fexframe.errors import FexframeError, ScanError, format_suggestion
from fexframe.io.limits import MAX_IMAGE_SIDE, check_image_size, open_input

IMAGE_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".ppm": "PPM",
    ".pgm": "PPM",
    ".webp": "WEBP",
    ".avif": "AVIF",
    ".gif": "GIF",
    ".tga": "TGA",
}
_STRIP_HEIGHT = 64

# Pillow's default `MAX_IMAGE_PIXELS` rejects textures that are within `MAX_IMAGE_SIDE`.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE**2)


def read_image(path: Path, upright: bool = True) -> Array:
    """Read an image file.

    Args:
        path: A file in one of `IMAGE_FORMATS`.
        upright: Apply the EXIF orientation. Pass False for a texture.

    Returns:
        (height, width, 3) uint8 RGB, top row first.

    Raises:
        ScanError: The file is missing, corrupt or over the size limit.
    """
    with open_input(Path(path)) as file:
        return decode_image(file, upright)


def decode_image(file: BinaryIO, upright: bool = False) -> Array:
    """Decode the content of `file`; see `read_image` for `upright` and the result."""
    try:
        with Image.open(file, formats=list(dict.fromkeys(IMAGE_FORMATS.values()))) as image:
            check_image_size(*image.size)
            if upright:
                ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
                return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, 2)
            return _copy_pixels(image if image.mode == "RGB" else image.convert("RGB"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ScanError(
            f"the image is over the limit of {MAX_IMAGE_SIDE:,} pixels a side"
        ) from error
    except UnidentifiedImageError as error:
        raise ScanError("the image is not in a supported format, such as JPEG or PNG") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        raise ScanError(f"the image is truncated or corrupt ({error})") from error


def _copy_pixels(image: Image.Image) -> Array:
    """Copy in strips, because `np.array(image)` allocates two more full-size buffers."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_HEIGHT):
        bottom = min(top + _STRIP_HEIGHT, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def encode_image(image: Array, suffix: str) -> bytes:
    """Encode an image in memory.

    Args:
        image: (height, width, 3) RGB or (height, width) grey; uint8, or floats from 0 to 1.
        suffix: A key of `IMAGE_FORMATS`, with or without the dot.

    Returns:
        The content of the image file.
    """
    suffix = "." + suffix.lower().lstrip(".")
    if suffix not in IMAGE_FORMATS:
        raise FexframeError(
            f"cannot write {suffix} images; {format_suggestion(suffix, IMAGE_FORMATS)}"
        )
    if image.dtype != np.uint8:
        image = np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)
    buffer = io.BytesIO()
    pillow_image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    pillow_image.save(buffer, IMAGE_FORMATS[suffix], quality=90, compress_level=2)
    return buffer.getvalue()

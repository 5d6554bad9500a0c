"""From an image file or array to pixels of one shape."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.extras import extra
from configs.errors import UserError, WrongType

# Pillow would run Ghostscript for one of its other formats.
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".pbm", ".pgm", ".pnm", ".ppm"}


def read_image(content: Any, name: str, height: int, width: int, channels: int, bits: int = 0) -> np.ndarray:
    """uint8 [height, width, channels]: upright, over white where it is transparent, and resized bicubically.

    Args:
        content: A path, a file's bytes, or an array.
        name: What messages call the image.
        height: In pixels.
        width: In pixels.
        channels: 1 for grey, or 3 for colour.
        bits: How many the data set uses in its grey images of 16 bits. With 0, this image alone decides.
    """
    if isinstance(content, np.ndarray):
        content = as_pixels(content[None], name)[0]
        if content.shape == (height, width, channels):
            return content
        image = extra("PIL.Image", "images").fromarray(content[..., 0] if content.shape[-1] == 1 else content)
    elif isinstance(content, Path | bytes):
        image = _decode(content, name)
    else:
        raise WrongType(f"an image's path or array as {name}", content)
    pillow = extra("PIL.Image", "images")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8.
        image = pillow.fromarray(_eight_bits(np.asarray(image), name, bits))
    elif image.mode == "F":
        image = pillow.fromarray(as_pixels(np.asarray(image)[None], name)[0, ..., 0])
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB").resize((width, height), pillow.Resampling.BICUBIC)
    return np.asarray(image).reshape(height, width, channels)


def as_pixels(images: np.ndarray, name: str) -> np.ndarray:
    """uint8 [N, height, width, channels], from channels first, last or absent, and from 0 to 255 or 0.0 to 1.0."""
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim == 4 and images.shape[-1] not in (1, 3, 4) and images.shape[1] in (1, 3, 4):
        images = np.moveaxis(images, 1, -1)
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4) or images.dtype.kind not in "buif" or not images.size:
        raise UserError(
            f"{name} has {images.dtype} images of shape {images.shape[1:]}, not rows and columns of pixels."
        )
    if images.dtype == np.uint8:
        return images
    if not 0 <= images.min() <= images.max() <= 255:
        raise UserError(f"{name} has pixels from {images.min()} to {images.max()}, not within 0 to 255, or 0 to 1.")
    return np.round(images * (255.0 if images.max() <= 1 else 1.0)).astype(np.uint8)


def bits_in_use(content: Any, name: str) -> int:
    """8, 12 or 16 for a grey image of 16 bits, and 0 for any other. Cameras keep 8 or 12 in such files without saying.

    The arguments are those of `read_image`.
    """
    if isinstance(content, np.ndarray):
        return 0
    with _opened(content, name) as image:  # Only a grey image of 16 bits is decoded.
        return _bits_of(np.asarray(image)) if image.mode.startswith("I") else 0


@contextlib.contextmanager
def _opened(content: Any, name: str) -> Iterator[Any]:
    pillow = extra("PIL.Image", "images")
    try:
        with pillow.open(io.BytesIO(content) if isinstance(content, bytes) else content, formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
        raise UserError(f"Cannot read {name} as an image: {getattr(error, 'strerror', None) or error}") from None


def _decode(content: Any, name: str) -> Any:
    with _opened(content, name) as opened:
        is_deep_colour = opened.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in opened.tile)
        image = extra("PIL.ImageOps", "images").exif_transpose(opened)
    # Of colour, Pillow keeps only the high 8 bits.
    if is_deep_colour and np.asarray(image)[..., :3].max() < 16:
        raise UserError(f"{name} has 16 bits a colour but uses at most 12, so it reads as black. Save it with 8.")
    return image


def _bits_of(grey: np.ndarray) -> int:
    return next((bits for bits in (8, 12) if grey.max() < 2**bits), 16)


def _eight_bits(grey: np.ndarray, name: str, bits: int) -> np.ndarray:
    white = 2 ** (bits or _bits_of(grey)) - 1
    if not 0 <= grey.min() <= grey.max() <= white:
        raise UserError(f"{name} has pixels from {grey.min():,} to {grey.max():,}, not within 0 to {white:,}.")
    return np.round(grey / (white / 255)).astype(np.uint8)


def place_names(rows: int, columns: int) -> list[str]:
    return [f"y{y} x{x}" for y in range(rows) for x in range(columns)]

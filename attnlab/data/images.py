"""From an image file or array to pixels of one shape; and labelled images, from class folders or an .npz file."""

import functools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.data.media import Item, file_item
from attnlab.data.splits import Opened, existing_files
from attnlab.extras import extra
from configs.errors import UserError

_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # Pillow would run Ghostscript for one of its others.
_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_SPLITS = {"train": ("train", "training"), "valid": ("valid", "val", "validation", "dev"), "test": ("test", "testing")}
_ARRAYS = (("x_{}", "y_{}"), ("{}_x", "{}_y"), ("{}_images", "{}_labels"))


def read_image(content: Any, name: str, height: int, width: int, channels: int) -> np.ndarray:
    """uint8 [height, width, channels]: upright, over white where it is transparent, and resized bicubically."""
    if isinstance(content, np.ndarray):
        content = as_pixels(content[None], name)[0]
        if content.shape == (height, width, channels):
            return content
    pillow, operations = extra("PIL.Image", "images"), extra("PIL.ImageOps", "images")
    try:
        if isinstance(content, np.ndarray):
            image = pillow.fromarray(content[..., 0] if content.shape[-1] == 1 else content)
        else:
            with pillow.open(content, formats=_FORMATS) as opened:
                image = operations.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
        raise UserError(f"Cannot read {name} as an image: {getattr(error, 'strerror', None) or error}") from None
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8.
        image = pillow.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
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


def open_labelled_images(spec: str, known: Any) -> Opened[Item]:
    if (root := Path(spec).expanduser()).is_dir():
        folders = {each.name.lower(): each for each in _visible(root) if each.is_dir()}
        found = {split: folders[name] for split, names in _SPLITS.items() for name in names if name in folders}
        # A class may be called train, too.
        has_splits = "train" in found and any(each.is_dir() for each in _visible(found["train"]))
        return {
            split: functools.partial(_in_folders, each)
            for split, each in (found if has_splits else {"train": root}).items()
        }
    [path, *others] = existing_files(spec, known)
    if others or path.suffix.lower() != ".npz":
        raise UserError(f"{spec} is neither a folder with a folder for each class, nor one .npz file.")
    return open_arrays(path)


def open_arrays(path: Path) -> Opened[Item]:
    try:
        with zipfile.ZipFile(path) as archive:
            keys = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not an .npz file: {error}") from None
    named = [(split, x.format(n), y.format(n)) for split, names in _SPLITS.items() for n in names for x, y in _ARRAYS]
    usable = [
        each for each in [("train", "x", "y"), ("train", "images", "labels"), *named] if keys.keys() >= {*each[1:]}
    ]
    if not usable:
        raise UserError(f"{path} has {', '.join(keys)}, and not x_train and y_train, x and y, or images and labels.")
    return {split: functools.partial(_in_arrays, path, keys[x], keys[y]) for split, x, y in usable}


def _in_arrays(path: Path, x: str, y: str) -> list[Item]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            images, labels = arrays[x], np.atleast_1d(arrays[y].squeeze())
    except (ValueError, OSError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
    x, y, stamp = x.removesuffix(".npy"), y.removesuffix(".npy"), file_item(path, "", "").stamp
    if labels.shape != images.shape[:1]:
        raise UserError(
            f"{path}: {y} has shape {labels.shape}, and not one label for each image of {x}, {images.shape}."
        )
    is_whole = labels.dtype.kind == "f" and (labels == labels.round()).all()
    names = (labels.astype(np.int64) if is_whole else labels).astype(str).tolist()
    pixels = as_pixels(images, f"{path}: {x}")
    return [Item(f"{x}[{n}]", f"{stamp} {x} {n}", pixels[n], name) for n, name in enumerate(names)]


def _in_folders(root: Path) -> list[Item]:
    def images(folder: Path) -> list[Path]:
        inside = _visible(folder)
        own = [each for each in inside if each.suffix.lower() in _SUFFIXES and not each.is_dir()]
        return own + [path for each in inside if each.is_dir() for path in images(each)]

    paths = {path.relative_to(root): path for path in images(root)}
    if stray := next((path for name, path in paths.items() if len(name.parts) == 1), None):
        raise UserError(f"{stray} has no class. Put each image in a folder that is named after its class.")
    return [file_item(path, name.as_posix(), name.parts[0]) for name, path in paths.items()]


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX")))


def place_names(rows: int, columns: int) -> list[str]:
    return [f"y{y} x{x}" for y in range(rows) for x in range(columns)]

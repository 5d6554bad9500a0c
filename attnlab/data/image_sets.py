"""Labelled images, from class folders or an .npz file."""

import collections
import functools
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from attnlab.data.images import SUFFIXES, as_pixels
from attnlab.data.media import Item, file_item
from attnlab.data.shards import paths_named
from attnlab.data.splits import Opened, existing_files
from attnlab.messages import say
from configs.errors import UserError

_SPLITS = {"train": ("train", "training"), "valid": ("valid", "val", "validation", "dev"), "test": ("test", "testing")}
_SPLIT_OF_WORD = {word: split for split, words in _SPLITS.items() for word in words}
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLIT_OF_WORD)})(?=(set|data|images)?(?![a-z]))")
_ARRAYS = (("x_{}", "y_{}"), ("{}_x", "{}_y"), ("{}_images", "{}_labels"))
# Leaving these out would change the data set, where leaving out a README does not.
_UNREADABLE_IMAGES = (".heic", ".heif", ".jxl", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr")
_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")


def open_labelled_images(spec: str, known: Iterable[str]) -> Opened[Item]:
    """The splits of the folder or .npz file that `spec` names. An error may suggest one of the `known` sets."""
    found = paths_named(spec)
    if len(found) == 1 and found[0].is_dir():
        folders = _split_folders(found[0]) or {"train": found[0]}
        return {split: functools.partial(_in_folders, folder) for split, folder in folders.items()}
    [path, *others] = found or existing_files(spec, known)
    if others or path.suffix.lower() != ".npz":
        raise UserError(f"{spec} is neither a folder with a folder for each class, nor one .npz file.")
    return open_arrays(path)


def open_arrays(path: Path) -> Opened[Item]:
    """The splits of the .npz file at `path`, found by the names of its arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            keys = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not an .npz file: {error}") from None
    candidates = [("train", "x", "y"), ("train", "images", "labels")]
    candidates += [
        (split, x.format(word), y.format(word)) for word, split in _SPLIT_OF_WORD.items() for x, y in _ARRAYS
    ]
    usable = {split: (x, y) for split, x, y in candidates if x in keys and y in keys}
    if not usable:
        raise UserError(f"{path} has {', '.join(keys)}, and not x_train and y_train, x and y, or images and labels.")
    if unused := keys.keys() - {key for pair in usable.values() for key in pair}:
        _say_once(f"Left out of {path}: the arrays {', '.join(sorted(unused))}.")
    return {split: functools.partial(_in_arrays, path, keys[x], keys[y]) for split, (x, y) in usable.items()}


def _in_arrays(path: Path, x: str, y: str) -> list[Item]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            images = arrays[x]
            labels = np.atleast_1d(arrays[y].squeeze())
    except (ValueError, OSError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
    x = x.removesuffix(".npy")
    y = y.removesuffix(".npy")
    if labels.shape != images.shape[:1]:
        raise UserError(
            f"{path}: {y} has shape {labels.shape}, and not one label for each image of {x}, {images.shape}."
        )
    if labels.dtype.kind == "f":
        if not np.isfinite(labels).all():
            raise UserError(f"{path}: {y}[{np.isfinite(labels).argmin()}] is no label.")
        if (labels == labels.round()).all():
            labels = labels.astype(np.int64)
    pixels = as_pixels(images, f"{path}: {x}")
    stamp = file_item(path, "", "").stamp
    return [
        Item(f"{x}[{n}]", f"{stamp} {x} {n}", pixels[n], label) for n, label in enumerate(labels.astype(str).tolist())
    ]


def _split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split, or nothing if the folders in `root` are classes."""
    folders = _folders(root)
    # Splits are named alike but for one word, as training_set and test_set are, and train_station and test_tube not.
    families: dict[str, dict[str, Path]] = collections.defaultdict(dict)
    for folder in folders:
        name = folder.name.lower()
        if word := _SPLIT_WORD.search(name):
            rest = name[: word.start()] + name[word.end() :]
            families[rest][_SPLIT_OF_WORD[word[1]]] = folder
    for rest, family in sorted(families.items()):
        is_everything = len(family) == len(folders)
        if is_everything and len(family) > 1:
            return family
        # A class may be called train, too.
        if "train" in family and _folders(family["train"]) and (not rest or len(family) > 1 or is_everything):
            if others := [folder.name for folder in folders if folder not in family.values()]:
                _say_once(f"Left out of {root}, as no split: {', '.join(others)}.")
            return family
    return {}


def _in_folders(root: Path) -> list[Item]:
    if _visible(root) == [root / root.name]:  # Unpacking an archive often repeats its name.
        root /= root.name
    files = _files_under(root)
    if unreadable := [path for path in files if path.suffix.lower() in _UNREADABLE_IMAGES]:
        raise UserError(
            f"{len(unreadable):,} images, such as {unreadable[0]}, are in a format that cannot be read. "
            "Convert them to PNG or JPEG, in place of the originals."
        )
    if others := [path for path in files if path.suffix.lower() not in SUFFIXES]:
        by_suffix = {path.suffix.lower(): path.relative_to(root).as_posix() for path in others}
        _say_once(f"Left out of {root}: {len(others):,} files that are no images, as {', '.join(by_suffix.values())}.")

    items = []
    for path in files:
        if path.suffix.lower() in SUFFIXES:
            if path.parent == root:
                raise UserError(f"{path} has no class. Put each image in a folder that is named after its class.")
            name = path.relative_to(root)
            items.append(file_item(path, name.as_posix(), name.parts[0]))
    if empty := {folder.name for folder in _folders(root)} - {item.target for item in items}:
        _say_once(f"Left out of {root}, with no images: {', '.join(sorted(empty))}.")
    return items


def _files_under(folder: Path) -> list[Path]:
    own = [path for path in _visible(folder) if not path.is_dir()]
    return own + [path for inner in _folders(folder) for path in _files_under(inner)]


def _folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", *_SYSTEM_FILES)))


@functools.cache
def _say_once(message: str) -> None:
    """A set is opened anew for each of its splits."""
    say(message)

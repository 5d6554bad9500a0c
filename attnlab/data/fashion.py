"""6,000 images of Fashion-MNIST (Xiao et al., 2017), and pairs of them, side by side, with captions."""

import functools
import gzip
from pathlib import Path

import numpy as np

from attnlab.data.downloads import local_copy, locate
from attnlab.data.image_sets import open_arrays
from attnlab.data.media import Item
from attnlab.data.splits import Opened
from attnlab.storage import cached

SUBSET_FILE = "fashion-mnist/fashion-mnist-6k.npz"  # Under ATTNLAB_DATA.
_CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
_PAIRS = {"train": 30_000, "valid": 500, "test": 1000}


def fashion_mnist() -> Opened[Item]:
    def named(split: str) -> list[Item]:
        return [each._replace(target=_CLASSES[int(each.target)]) for each in open_arrays(_subset())[split]()]

    return {split: functools.partial(named, split) for split in ("train", "test")}


def fashion_pairs() -> Opened[Item]:
    """No image is in two splits: every tenth of the training images is for validation."""

    def pairs(split: str) -> list[Item]:
        items = fashion_mnist()["test" if split == "test" else "train"]()
        items = [each for n, each in enumerate(items) if split == "test" or (n % 10 == 0) == (split == "valid")]
        chosen = np.random.default_rng(0).integers(len(items), size=(_PAIRS[split], 2))
        return [
            Item(
                f"{left.name}+{right.name}",
                f"{left.stamp} {right.name}",
                np.concatenate([left.content, right.content], axis=1),
                f"a {left.target} left of a {right.target}",
            )
            for left, right in ((items[i], items[j]) for i, j in chosen)
        ]

    return {split: functools.partial(pairs, split) for split in _PAIRS}


def _subset() -> Path:
    """The first 500 training images and the first 100 test images of each class."""

    def select(folder: Path) -> None:
        arrays: dict[str, np.ndarray] = {}
        for split, stem, count in (("train", "train", 500), ("test", "t10k", 100)):
            images, labels = (
                np.frombuffer(gzip.decompress(locate(f"fashion-mnist/{stem}-{name}-ubyte.gz").read_bytes()), np.uint8)
                for name in ("images-idx3", "labels-idx1")
            )
            images, labels = images[16:].reshape(-1, 28, 28), labels[8:]  # After IDX's headers.
            kept = np.sort(np.concatenate([np.flatnonzero(labels == each)[:count] for each in range(len(_CLASSES))]))
            arrays |= {f"x_{split}": images[kept], f"y_{split}": labels[kept]}
        np.savez(folder / "subset.npz", allow_pickle=False, **arrays)

    return local_copy(SUBSET_FILE) or cached("downloads", "fashion", select) / "subset.npz"

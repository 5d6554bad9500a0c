"""Classes, by name. Names that differ only in case or in the spaces around them are one class."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from configs.errors import UserError

MOST_CLASSES = 30_000


def find_classes(labels: Sequence[str]) -> list[str]:
    """Each under its first spelling, with numbers in their own order."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(label.strip().casefold(), label.strip())
    if not 2 <= len(spellings) <= min(MOST_CLASSES, max(20, len(labels) // 2)):
        raise UserError(
            f"data.train has {len(spellings):,} distinct labels in {len(labels):,} examples, as {labels[0][:50]!r}. "
            f"Classifying needs 2 to {MOST_CLASSES:,} that recur. Check which column or folder is taken for them."
        )
    return [spellings[key] for key in sorted(spellings, key=lambda key: (key.isdecimal() and len(key), key))]


def class_ids(labels: Iterable[str], classes: Sequence[str], what: str = "Example") -> np.ndarray:
    known, ids = {name.casefold(): id for id, name in reversed(list(enumerate(classes)))}, []
    for number, label in enumerate(labels, 1):
        if (key := label.strip().casefold()) not in known:
            shown = ", ".join(classes[:10]) + ", ..." * (len(classes) > 10)
            raise UserError(f"{what} {number:,} has the label {label!r}, which is none of the classes: {shown}.")
        ids.append(known[key])
    return np.array(ids, np.int32)


def describe_classes(ids: np.ndarray, classes: Sequence[str]) -> str:
    common = collections.Counter(ids.tolist()).most_common(10)
    shown = ", ".join(f"{classes[id]} ({count:,})" for id, count in common)
    return f"{len(classes):,} classes: {shown}{', ...' * (len(classes) > 10)}."

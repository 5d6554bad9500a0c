"""Classes, by name. Labels that are spellings of one name are one class."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from configs.errors import UserError

MOST_CLASSES = 30_000
_MOST_GRADES = 11  # Half stars from 0 to 5 can still be classes.

# LABEL_1 is what transformers calls a class that has no name. A table with gaps turns 1 into 1.0.
_WHOLE_NUMBER = re.compile(r"(?:label_|\+)?(-?\d+)(?:\.0+)?")
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e[-+]\d\d")  # As numpy.savetxt writes every number.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_NO_LABEL = ("", "na", "n/a", "<na>", "nan", "null", "\\n")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!")
_NO_LABEL_SIGNS = ("-", "--", "–", "—", "?")


def label_key(label: str) -> str:
    """What all spellings of `label` share: `1`, `1.0` and `LABEL_1` have one key, as do `true` and `True`."""
    key = label.strip().casefold()
    if _SCIENTIFIC.fullmatch(key):
        key = str(float(key))
    if number := _WHOLE_NUMBER.fullmatch(key):
        return unicodedata.normalize("NFKC", number[1])  # East Asian keyboards type wide digits.
    return key


def missing_labels(labels: Collection[str], classes: Collection[str] = ()) -> set[str]:
    """Those of `labels` that say that an example has none, such as `NA`, unless they name one of `classes`."""
    markers = {*_NO_LABEL, *_SPREADSHEET_ERRORS}
    # Among other signs, such as +, a dash is a class.
    signs = {label for label in labels if label and not any(map(str.isalnum, label))}
    if signs <= set(_NO_LABEL_SIGNS):
        markers |= signs
    markers -= set(map(label_key, classes))
    return {label for label in labels if label_key(label) in markers}


def find_classes(labels: Sequence[str]) -> list[str]:
    """The classes of the training set's `labels`, each under its shortest spelling, and numbers in their own order."""
    spellings = collections.defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[label_key(label)].append(label.strip())
    classes = [min(alike, key=len) for alike in spellings.values()]

    fractions = [key for key in spellings if not _WHOLE_NUMBER.fullmatch(key)]
    if fractions and len(classes) > _MOST_GRADES and all(_NUMBER.fullmatch(key) for key in spellings):
        raise UserError(
            f"The labels of data.train are scores, not classes: {len(classes):,} numbers, such as {fractions[0]}. "
            "There is no regression. Round them, or if they are the codes of classes, put a letter before each."
        )
    if not 2 <= len(classes) <= min(MOST_CLASSES, max(20, len(labels) // 2)):
        raise UserError(
            f"data.train has {len(classes):,} distinct labels in {len(labels):,} examples, as {labels[0][:50]!r}. "
            f"Classifying needs 2 to {MOST_CLASSES:,} that recur. Check which column or folder is taken for them."
        )
    return sorted(classes, key=lambda name: (len(name) if name.isdecimal() else 0, name.casefold()))


def class_ids(labels: Iterable[str], classes: Sequence[str], what: str = "Example") -> np.ndarray:
    """The index in `classes` of each of `labels`. An error calls the example whose label is unknown `what`."""
    known: dict[str, int] = {}
    for index, name in enumerate(classes):
        known.setdefault(label_key(name), index)
    ids = []
    for number, label in enumerate(labels, 1):
        if (key := label_key(label)) not in known:
            shown = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
            raise UserError(f"{what} {number:,} has the label {label!r}, which is none of the classes: {shown}.")
        ids.append(known[key])
    return np.array(ids, np.int32)


def describe_classes(ids: np.ndarray, classes: Sequence[str]) -> str:
    """A line for people about the commonest `classes`, given each example's index among them."""
    common = collections.Counter(ids.tolist()).most_common(10)
    shown = ", ".join(f"{classes[id]} ({count:,})" for id, count in common)
    return f"{len(classes):,} classes: {shown}{', ...' if len(classes) > 10 else ''}."

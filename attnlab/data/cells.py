"""What the first cells of a column say about it. This is the evidence for or against reading a table unasked."""

import os
import re
from collections.abc import Callable, Sequence

# A number or a date; an address; or an identifier, which is one ASCII word with a digit in it.
_NO_TEXT = re.compile(r"[\W\d_]*|(\w+://|www\.)\S*|(?=\S*\d)[!-~]+")
_NAME = re.compile(r"[^\W\d][\w-]*( [\w-]+)?")
_LONGEST_NAME = 30  # characters
_BOILERPLATE = 10  # characters that all cells start with, as the credits in Tatoeba's files do
_ROWS_PER_CATEGORY = 4


def is_name(cell: str) -> bool:
    """Whether `cell` could be a column's name: one or two words, and no punctuation."""
    return len(cell) <= _LONGEST_NAME and bool(_NAME.fullmatch(cell.strip()))


def holds_text(column: Sequence[str]) -> bool:
    """Whether `column` is mostly something other than blanks, numbers, addresses and identifiers."""
    return not _mostly(column, lambda cell: bool(_NO_TEXT.fullmatch(cell.strip())))


def holds_phrases(column: Sequence[str]) -> bool:
    """Whether the cells of `column` mostly have several words, or are in a script that may not show its words."""
    return _mostly(column, lambda cell: " " in cell.strip() or not cell.isascii())


def holds_categories(column: Sequence[str]) -> bool:
    """Whether `column` repeats a few short values, as labels, domains and speakers do."""
    values = set(column)
    if len(values) == 1:
        return len(column) > 1
    return _ROWS_PER_CATEGORY * len(values) <= len(column) and all(len(value.split()) <= 3 for value in values)


def holds_notes(column: Sequence[str]) -> bool:
    """Whether `column` plainly says something about each example, and is no part of it."""
    shared_start = os.path.commonprefix(list(column))  # noqa: RUF071
    is_boilerplate = len(column) > 1 and len(shared_start) >= _BOILERPLATE
    return is_boilerplate or holds_categories(column) or not holds_text(column)


def restates(column: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether `column` has one value for each of `labels`, which recur, and so would give the label away."""
    classes = len(set(labels))
    return classes < len(labels) and len(set(zip(column, labels, strict=True))) == classes


def _mostly(column: Sequence[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, column)) > len(column)

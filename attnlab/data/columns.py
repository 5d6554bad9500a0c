"""Which two fields of a table are the source and the target."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from configs.errors import UserError

_SOURCE_NAMES = {"source", "src", "input", "question", "original", "source_text", "input_text"}
_TARGET_NAMES = {"target", "tgt", "trg", "output", "answer", "translation", "reference", "target_text", "output_text"}
_OTHER_NAMES = """
    id text sentence ar cs de en es fi fr hi it ja ko nl pl pt ro ru sv tr uk vi zh cmn deu eng fra jpn rus spa zho
    arabic chinese czech dutch english finnish french german hindi italian japanese korean polish portuguese romanian
    russian spanish swedish turkish ukrainian vietnamese
"""
_HEADER_NAMES = _SOURCE_NAMES | _TARGET_NAMES | set(_OTHER_NAMES.split())


class Choice(NamedTuple):
    columns: tuple[str | int, ...] = ()
    # The names of the two columns that were trained on. A header that has both is read by them, in whatever order.
    trained: tuple[str, ...] = ()

    @property
    def names(self) -> set[str]:
        return {column for column in self.columns if isinstance(column, str)}

    def follows_training(self, names: Iterable[str]) -> bool:
        return bool(self.trained) and set(self.trained) <= set(names)


class Table(NamedTuple):
    pairs: Iterator[tuple[str, str]]
    names: tuple[str, ...] = ()  # Of the source's and the target's columns, if they have any.


def normal(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def parse(columns: str) -> tuple[str | int, ...]:
    """`data.columns` as two names or indices, or as nothing if it is empty."""
    if not columns:
        return ()
    parts = [part.strip() for part in columns.split(",")]
    if len(parts) != 2 or not all(parts):
        raise UserError(f"data.columns must give a source and a target, such as en,de or 1,0; got {columns!r}.")
    return tuple(int(part) if part.isdecimal() and len(part) < 9 else normal(part) for part in parts)


def is_header(cells: Sequence[str], choice: Choice) -> bool:
    """Whether a row holds the chosen names or, where none are chosen, two that columns usually have."""
    names = {normal(cell) for cell in cells}
    return choice.follows_training(names) or (choice.names <= names if choice.names else len(names & _HEADER_NAMES) > 1)


def find(header: Sequence[str], choice: Choice, name: str) -> tuple[int, int]:
    """The indices of the source and the target under `header`."""
    names = [normal(cell) for cell in header]
    listing = f"Its columns are {', '.join(repr(cell) for cell in header if cell.strip())}."
    chosen = choice.trained if choice.follows_training(names) else choice.columns or _obvious(names)
    if len(chosen) != 2:
        raise UserError(f"Pick the source and target of {name} with data.columns. {listing}")
    indices = []
    for column in chosen:
        if isinstance(column, int):
            matches = [column] if column < len(names) else []
        else:
            # A nested JSON field, such as translation.en, also answers to its last name.
            matches = [index for index, n in enumerate(names) if n == column]
            matches = matches or [index for index, n in enumerate(names) if n.endswith(f".{column}")]
        if len(matches) != 1:
            raise UserError(f"data.columns: {name} has {len(matches) or 'no'} columns {column!r}. {listing}")
        indices += matches
    return indices[0], indices[1]


def _obvious(names: list[str]) -> tuple[str | int, ...]:
    """The columns that are called source and target or the like; failing that, all but row numbers."""
    sources, targets = ([name for name in names if name in usual] for usual in (_SOURCE_NAMES, _TARGET_NAMES))
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    return tuple(index for index, name in enumerate(names) if name not in ("", "id"))

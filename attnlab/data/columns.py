"""Which fields of a table are the inputs and the output."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from configs.errors import UserError

_OTHER_NAMES = """
    id text sentence ar cs de en es fi fr hi it ja ko nl pl pt ro ru sv tr uk vi zh cmn deu eng fra jpn rus spa zho
    arabic chinese czech dutch english finnish french german hindi italian japanese korean polish portuguese romanian
    russian spanish swedish turkish ukrainian vietnamese
"""
_ROW_NUMBERS = ("", "id", "idx", "index", "unnamed:_0")


class Scheme(NamedTuple):
    """What a task wants of a table: one input or two, and then an output."""

    what: str
    inputs: str  # The usual names of each, between spaces.
    outputs: str
    most_inputs: int = 1
    has_lists: bool = False  # In JSON, an input may be a list of sentences, and an output a list of alternatives.
    otherwise: str = ""  # Advice for a file that is no table.


_SOURCES = "source src input question original source_text input_text"
_TARGETS = "target tgt trg output answer translation reference target_text output_text"
PAIRS = Scheme("source and target", _SOURCES, _TARGETS, otherwise=" Give two aligned files as SOURCE,TARGET.")
SUMMARIES = Scheme(
    "document and summary",
    f"{_SOURCES} article document dialogue text",
    f"{_TARGETS} summary summaries highlights tldr references",
    has_lists=True,
    otherwise=PAIRS.otherwise,
)
MEDIA = Scheme(
    "file and text",
    "path file filename file_name audio wav wav_filename audio_filepath image image_path source",
    "text sentence transcript transcription caption captions target",
    has_lists=True,
)
LABELS = Scheme(
    "text, or two texts, and label",
    "text sentence review tweet premise hypothesis question text1 text2 text_a text_b sentence1 sentence2 "
    "question1 question2",
    "label labels class category sentiment polarity target gold_label is_duplicate",
    most_inputs=2,
)


class Choice(NamedTuple):
    columns: tuple[str | int, ...] = ()
    # The names of the columns that were trained on. A header that has them all is read by them, in whatever order.
    trained: tuple[str, ...] = ()
    scheme: Scheme = PAIRS

    @property
    def names(self) -> set[str]:
        return {column for column in self.columns if isinstance(column, str)}

    def follows_training(self, names: Iterable[str]) -> bool:
        return bool(self.trained) and set(self.trained) <= set(names)


class Table(NamedTuple):
    rows: Iterator[tuple[str, ...]]
    names: tuple[str, ...] = ()  # Of the chosen columns, if they have any.


def normal(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def parse(columns: str, scheme: Scheme = PAIRS) -> tuple[str | int, ...]:
    """`data.columns` as names or indices, or as nothing if it is empty."""
    if not columns:
        return ()
    parts = [part.strip() for part in columns.split(",")]
    if not 0 < len(parts) - 1 <= scheme.most_inputs or not all(parts):
        raise UserError(f"data.columns must give the {scheme.what}, such as en,de or 1,0; got {columns!r}.")
    return tuple(int(part) if part.isdecimal() and len(part) < 9 else normal(part) for part in parts)


def is_header(cells: Sequence[str], choice: Choice) -> bool:
    """Whether a row holds the chosen names or, where none are chosen, two that columns usually have."""
    names = {normal(cell) for cell in cells}
    inputs, outputs = set(choice.scheme.inputs.split()), set(choice.scheme.outputs.split())
    if choice.follows_training(names) or choice.names:
        return choice.follows_training(names) or choice.names <= names
    has_label = choice.scheme is LABELS and len(cells) > 1 and bool(names & outputs)
    return has_label or len(names & (inputs | outputs | set(_OTHER_NAMES.split()))) > 1


def find(header: Sequence[str], choice: Choice, name: str) -> tuple[int, ...]:
    """The indices of the inputs and the output under `header`."""
    names = [normal(cell) for cell in header]
    listing = f"Its columns are {', '.join(repr(cell) for cell in header if cell.strip())}."
    chosen = choice.trained if choice.follows_training(names) else choice.columns or _obvious(names, choice.scheme)
    if not 0 < len(chosen) - 1 <= choice.scheme.most_inputs:
        raise UserError(f"Pick the {choice.scheme.what} of {name} with data.columns. {listing}")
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
    return tuple(indices)


def _obvious(names: list[str], scheme: Scheme) -> tuple[str | int, ...]:
    """The columns that have usual names; failing that, all but row numbers."""
    inputs, outputs = ([name for name in names if name in usual.split()] for usual in (scheme.inputs, scheme.outputs))
    if len(outputs) == 1 and 0 < len(inputs) <= scheme.most_inputs:
        return *inputs, *outputs
    indices = [index for index, name in enumerate(names) if name not in _ROW_NUMBERS]
    return tuple(indices if scheme is PAIRS else sorted(indices, key=lambda index: names[index] in outputs))

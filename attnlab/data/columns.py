"""What a task wants of a table, and which columns the user or the training data has chosen."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from attnlab.data.languages import language_of
from configs.errors import UserError

SETTING = "data.columns (--columns in eval.py)"
_MOST_LISTED = 30


class Scheme(NamedTuple):
    """What a task wants of a table: up to two inputs, and then an output."""

    what: str
    inputs: tuple[str, ...]  # Their usual names.
    outputs: tuple[str, ...]
    widths: tuple[int, ...] = (2,)  # How many columns it may take in all.
    has_lists: bool = False  # In JSON, an input may be a list of sentences, and an output a list of alternatives.
    otherwise: str = ""  # Advice for a file that is no table.


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


PAIRS = Scheme(
    "source and target",
    _names("source src input question original source_text input_text"),
    _names("target tgt trg output answer translation reference target_text output_text"),
    otherwise=" Give two aligned files as SOURCE,TARGET.",
)
SUMMARIES = Scheme(
    "document and summary",
    PAIRS.inputs + _names("article document dialogue text"),
    PAIRS.outputs + _names("summary summaries highlights tldr references"),
    has_lists=True,
    otherwise=PAIRS.otherwise,
)
MEDIA = Scheme(
    "file and text",
    _names("path file filename file_name audio wav wav_filename audio_filepath image image_path source"),
    _names("text sentence transcript transcription caption captions target"),
    has_lists=True,
)
LABELS = Scheme(
    "text, or two texts, and label",
    _names("text sentence review tweet premise hypothesis question text1 text2 text_a text_b sentence1 sentence2")
    + _names("question1 question2"),
    _names("label labels class category sentiment polarity target gold_label is_duplicate"),
    widths=(2, 3),
)
DOCUMENTS = Scheme("text", (), ("text",), widths=(1,))


class Choice(NamedTuple):
    """How a table is to be read."""

    columns: tuple[str | int, ...] = ()  # From data.columns.
    # The names of the columns that were trained on. A header that has them all is read by them, in whatever order.
    trained: tuple[str, ...] = ()
    scheme: Scheme = PAIRS
    optional: tuple[str, ...] = ()  # Columns to add to each row after the output. One that is absent gives blanks.

    @property
    def names(self) -> set[str]:
        """Those of `columns` that are not indices."""
        return {column for column in self.columns if isinstance(column, str)}

    def trained_among(self, names: Sequence[str]) -> tuple[str, ...]:
        """Those of `names` that stand for the columns trained on, as `german` does for `de`; or none of them."""
        if set(self.trained) <= set(names):
            return self.trained
        matches = []
        for trained in self.trained:
            code = _language_code(trained)
            alike = [name for name in names if code and _language_code(name) == code]
            if len(alike) != 1 or alike[0] in matches:
                return ()
            matches.append(alike[0])
        return tuple(matches)


class Table(NamedTuple):
    """The chosen columns of a file."""

    rows: Iterator[tuple[Any, ...]]  # Of text, except that a Parquet file may hold audio or images as bytes.
    names: tuple[str, ...] = ()  # Of the inputs and the output, if they have any.


@functools.lru_cache(maxsize=1024)  # Every record of a JSON file repeats its keys.
def normal(name: str) -> str:
    """A column's `name` as it is compared: in lower case, with underscores between its words."""
    return "_".join(name.casefold().replace("-", " ").split())


def parse(columns: str, scheme: Scheme = PAIRS) -> tuple[str | int, ...]:
    """The value of `data.columns` as the names or indices that `scheme` needs, or as nothing if it is empty."""
    if not columns:
        return ()
    parts = [columns.strip()] if scheme is DOCUMENTS else [part.strip() for part in columns.split(",")]
    if len(parts) not in scheme.widths or not all(parts):
        raise UserError(f"data.columns must give the {scheme.what}, such as en,de or 1,0; got {columns!r}.")
    return tuple(int(part) if part.isdecimal() and len(part) < 9 else normal(part) for part in parts)


def find(header: Sequence[str], choice: Choice, name: str) -> tuple[int, ...]:
    """The indices of the columns that `choice` picks, or none if it leaves that open.

    Args:
        header: The names of the table's columns.
        choice: The columns that were trained on, which come first, and those of data.columns.
        name: What messages call the table.
    """
    names = [normal(cell) for cell in header]
    indices = []
    for column in choice.trained_among(names) or choice.columns:
        if isinstance(column, int):
            matches = [column] if column < len(names) else []
        else:
            # A nested JSON field, such as translation.en, also answers to its last name.
            matches = [index for index, other in enumerate(names) if other == column]
            matches = matches or [index for index, other in enumerate(names) if other.endswith(f".{column}")]
        if len(matches) != 1:
            raise UserError(
                f"{name} has {len(matches) or 'no'} columns {column!r}. Its columns are {listing(header)}. "
                f"Pick the {choice.scheme.what} with {SETTING}."
            )
        indices += matches
    return tuple(indices)


def listing(cells: Sequence[str]) -> str:
    """A header or a row, short enough for a message."""
    shown = ", ".join(repr(cell[:40]) for cell in cells[:_MOST_LISTED])
    return f"{shown}, ..." if len(cells) > _MOST_LISTED else shown


def _language_code(name: str) -> str | None:
    language = language_of(name.rpartition(".")[2])
    return language.code if language else None

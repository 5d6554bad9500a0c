"""Texts, or pairs of texts, with a label each."""

import collections
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attnlab.data import columns, splits
from attnlab.data.cleaning import clean
from attnlab.data.delimited import NotATable
from attnlab.data.downloads import locate
from attnlab.data.holdout import digest
from attnlab.data.known import STEMS
from attnlab.data.labels import label_key, missing_labels
from attnlab.data.lines import file_kind, read_lines
from attnlab.data.tables import TABLE_KINDS, read_tables
from attnlab.messages import say
from configs.errors import UserError

_FASTTEXT = "__label__"


class Labelled(NamedTuple):
    texts: list[str]  # One or two.
    label: str


class LabelledFiles:
    """Reads the files of one run, so that the later ones follow the columns and the classes of the first.

    Args:
        chosen: The value of data.columns.
        encoding: That of a file without a byte-order mark.
        cleanings: The steps of data.clean.
        trained: The names of the columns that were trained on, if that is done.
        classes: The classes that were trained on, if that is done.

    Attributes:
        reader: Gives the examples of a file or a known set.
        names: Of the columns that were trained on, or else of the first file's.
        unlabelled: For each name that was read, how many of its examples were left out for having no label.
    """

    def __init__(
        self,
        chosen: str,
        encoding: str,
        cleanings: tuple[str, ...],
        trained: tuple[str, ...] = (),
        classes: Sequence[str] = (),
    ) -> None:
        self._columns = columns.parse(chosen, columns.LABELS)
        self._encoding = encoding
        self._cleanings = cleanings
        self._classes = set(classes)
        self.reader = splits.Reader({"sst2": self._sst2}, self._open)
        self.names = trained
        self.unlabelled: dict[str, int] = {}

    def _sst2(self) -> splits.Opened[Labelled]:
        def read(stem: str) -> list[Labelled]:
            rows = _label_first(locate(f"sst2/{stem}.txt.gz"), "utf-8")
            return self._examples(((text, ("negative", "positive")[int(label)]) for text, label in rows), "sst2")

        return {split: functools.partial(read, stem) for split, stem in STEMS.items()}

    def _open(self, spec: str) -> splits.Opened[Labelled]:
        return {"train": functools.partial(self._read, splits.existing_files(spec, self.reader.known), spec)}

    def _read(self, paths: tuple[Path, ...], spec: str) -> list[Labelled]:
        try:
            table = read_tables(paths, columns.Choice(self._columns, self.names, columns.LABELS), self._encoding)
        except NotATable:
            if self._columns or file_kind(paths[0]) in TABLE_KINDS:
                raise
            table = columns.Table(itertools.chain.from_iterable(_label_first(path, self._encoding) for path in paths))
        self.names = self.names or table.names
        examples = self._without_unlabelled(self._examples(table.rows, spec), spec)
        self._check_blank_texts(examples, spec)
        self._classes |= {example.label for example in examples}
        if examples and not table.names:
            _refuse_a_header(examples, spec)
        return examples

    def _examples(self, rows: Iterable[tuple[str, ...]], name: str) -> list[Labelled]:
        examples = []
        for *texts, label in rows:
            examples.append(Labelled([clean(text, self._cleanings).strip() for text in texts], label.strip()))
        if len({len(example.texts) for example in examples}) > 1:
            raise UserError(f"{name} has both single texts and pairs.")
        return examples

    def _without_unlabelled(self, examples: list[Labelled], name: str) -> list[Labelled]:
        labels = {example.label for example in examples}
        missing = missing_labels(labels, self._classes)
        if not missing:
            return examples
        marks = " or ".join(map(repr, sorted(missing)))
        kept = [example for example in examples if example.label not in missing]
        if not kept:
            raise UserError(f"No example of {name} has a label, only {marks}.")
        self.unlabelled[name] = len(examples) - len(kept)
        say(f"Left out {self.unlabelled[name]:,} of the {len(examples):,} examples of {name}, with no label: {marks}.")
        return kept

    def _check_blank_texts(self, examples: list[Labelled], name: str) -> None:
        blank = [example for example in examples if not any(example.texts)]
        if not blank:
            return
        labels_with_text = self._classes | {example.label for example in examples if any(example.texts)}
        classes = set(map(label_key, labels_with_text))
        for example in blank:
            if label_key(example.label) not in classes:
                raise UserError(
                    f"In {name}, no row with the label {example.label!r} has a text. Remove that row if it is a total "
                    f"or a note, or pick other columns with {columns.SETTING}."
                )
        say(f"{len(blank):,} examples of {name} have a label but no text. They count.")


def identity(example: Labelled) -> tuple[int, ...]:
    """What `example` shares with its copies: its texts, in either order, case and spacing aside."""
    return tuple(sorted(map(digest, example.texts)))


def with_held_out(given: Mapping[str, list[Labelled]], most: int) -> dict[str, list[Labelled]]:
    """The `given` splits, and slices of about `most` training examples for those that they lack.

    Examples with one first text stay together, and so does a pair with its reverse.
    """
    pairs = {tuple(map(digest, example.texts)) for example in given["train"] if len(example.texts) == 2}

    def first_text_of_reverse(example: Labelled) -> str:
        has_reverse = bool(pairs) and tuple(map(digest, reversed(example.texts))) in pairs
        return example.texts[-1] if has_reverse else example.texts[0]

    return splits.with_held_out(given, most, lambda example: example.texts[0], first_text_of_reverse)


def _refuse_a_header(examples: list[Labelled], name: str) -> None:
    first = examples[0]
    counts = collections.Counter(label_key(example.label) for example in examples)
    if len(counts) > 1 and counts.pop(label_key(first.label)) == 1 and min(counts.values()) >= 10:
        raise UserError(
            f"The first row of {name}, {[*first.texts, first.label]}, looks like a header or a title, since no other "
            f"has its label. Name the columns with {columns.SETTING}, or move that row."
        )


def _label_first(path: Path, encoding: str) -> list[tuple[str, str]]:
    """A label, a space and the text, as fastText has them."""
    rows = [("".join(words[1:]), words[0]) for line in read_lines(path, encoding) if (words := line.split(maxsplit=1))]
    if number := next((n for n, (text, _) in enumerate(rows, 1) if text.startswith(_FASTTEXT)), None):
        raise UserError(f"Example {number:,} of {path} has two labels.")
    is_marked = [label.startswith(_FASTTEXT) for _, label in rows]
    if any(is_marked):  # Then a line without the mark has no label, and its first word is text.
        return [
            (text, label.removeprefix(_FASTTEXT)) if has_label else (f"{label} {text}", "")
            for (text, label), has_label in zip(rows, is_marked, strict=True)
        ]
    # Any text has first words, but many of those occur only once.
    counts = collections.Counter(label for _, label in rows)
    if len(rare := [label for label, count in counts.items() if count == 1]) > max(2, len(rows) // 100):
        raise UserError(
            f"{path} has no tabs, and its first words, such as {rare[0][:50]!r}, are no labels. "
            "If commas separate its columns, let its name end in .csv."
        )
    return rows

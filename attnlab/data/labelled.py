"""Texts, or pairs of texts, with a label each."""

import collections
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from attnlab.data import columns
from attnlab.data.cleaning import clean
from attnlab.data.downloads import locate
from attnlab.data.known import STEMS
from attnlab.data.lines import file_kind, read_lines
from attnlab.data.sources import read_tables
from attnlab.data.splits import Opened, Reader, existing_files
from attnlab.data.tables import NotATable
from configs.errors import UserError

_FASTTEXT = "__label__"


class Labelled(NamedTuple):
    texts: list[str]  # One or two.
    label: str


class LabelledFiles:
    def __init__(self, chosen: str, encoding: str, cleanings: tuple[str, ...], trained: tuple[str, ...] = ()) -> None:
        """Later files are read by the `names` of the columns that were `trained` on, or else of the first file's."""
        self._columns, self._encoding, self._cleanings = columns.parse(chosen, columns.LABELS), encoding, cleanings
        self.names, self.reader = trained, Reader({"sst2": self._sst2}, self._open)

    def _sst2(self) -> Opened[Labelled]:
        def read(stem: str) -> list[Labelled]:
            rows = _label_first(locate(f"sst2/{stem}.txt.gz"), "utf-8")
            return self._examples(((text, ("negative", "positive")[int(label)]) for text, label in rows), "sst2")

        return {split: functools.partial(read, stem) for split, stem in STEMS.items()}

    def _open(self, spec: str) -> Opened[Labelled]:
        return {"train": functools.partial(self._read, existing_files(spec, self.reader.known), spec)}

    def _read(self, paths: tuple[Path, ...], spec: str) -> list[Labelled]:
        try:
            rows, names = read_tables(paths, columns.Choice(self._columns, self.names, columns.LABELS), self._encoding)
        except NotATable:
            if self._columns or file_kind(paths[0]) in (".csv", ".tsv", ".json"):
                raise
            rows, names = itertools.chain.from_iterable(_label_first(path, self._encoding) for path in paths), ()
        self.names, examples = self.names or names, self._examples(rows, spec)
        counts = collections.Counter(each.label for each in examples)
        if not names and len(counts) > 1 and counts.pop(examples[0].label) == 1 and min(counts.values()) >= 10:
            raise UserError(
                f"The first row of {spec}, {[*examples[0].texts, examples[0].label]}, looks like a header or a title, "
                "since no other has its label. Name the columns with data.columns, or move that row."
            )
        return examples

    def _examples(self, rows: Iterator[tuple[str, ...]], name: str) -> list[Labelled]:
        examples = [
            Labelled([clean(each, self._cleanings).strip() for each in row[:-1]], row[-1].strip()) for row in rows
        ]
        if blank := next((number for number, each in enumerate(examples, 1) if not each.label), None):
            raise UserError(f"Example {blank:,} of {name} has no label.")
        if len({len(each.texts) for each in examples}) > 1:
            raise UserError(f"{name} has both single texts and pairs.")
        return examples


def _label_first(path: Path, encoding: str) -> list[tuple[str, str]]:
    """A label, a space and the text, as fastText has them."""
    rows = [("".join(words[1:]), words[0]) for line in read_lines(path, encoding) if (words := line.split(maxsplit=1))]
    if number := next((n for n, (text, _) in enumerate(rows, 1) if text.startswith(_FASTTEXT)), None):
        raise UserError(f"Example {number:,} of {path} has two labels.")
    # Any text has first words, but many of those occur only once.
    counts = collections.Counter(label for _, label in rows if not label.startswith(_FASTTEXT))
    if len(rare := [label for label, count in counts.items() if count == 1]) > max(2, len(rows) // 100):
        raise UserError(
            f"{path} has no tabs, and its first words, such as {rare[0][:50]!r}, are no labels. "
            "If commas separate its columns, let its name end in .csv."
        )
    return [(text, label.removeprefix(_FASTTEXT)) for text, label in rows]

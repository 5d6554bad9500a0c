"""What a language model reads: running text, which is one long document, or a table of documents."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnlab.data import columns
from attnlab.data.cleaning import clean, clean_pieces
from attnlab.data.downloads import locate
from attnlab.data.known import KNOWN_TEXTS
from attnlab.data.lines import file_kind, read_text
from attnlab.data.shards import files_named, known_name
from attnlab.data.tables import TABLE_KINDS, read_table
from attnlab.data.vocabulary import Vocabulary
from configs.data import DataConfig
from configs.errors import UserError, WrongType, unknown

_BLOCK = 65_536  # characters


class Document(NamedTuple):
    text: str
    complete: bool  # Whether its end is there to be predicted. Running text just stops.


@dataclasses.dataclass(frozen=True)
class TextSource:
    name: str
    files: tuple[Path, ...]
    has_documents: bool
    read: Callable[[], Iterator[str]]  # Documents, or consecutive pieces of running text.

    def documents(self) -> list[Document]:
        texts = self.read() if self.has_documents else ["".join(self.read())]
        return [Document(text, self.has_documents) for text in texts if text.strip()]

    def cleaned(self, cleanings: tuple[str, ...]) -> "TextSource":
        def read() -> Iterator[str]:
            if self.has_documents:
                return (clean(text, cleanings) for text in self.read())
            return clean_pieces(blocks(self.read()), cleanings)

        return dataclasses.replace(self, read=read) if cleanings else self


def open_text_splits(data: DataConfig) -> dict[str, TextSource]:
    if not data.train:
        raise UserError("This config has no data. Set data.train: --config.data.train=book.txt")
    specs = {"train": data.train, "valid": data.valid, "test": data.test}
    specs |= {split: specs[split] or data.train for split in KNOWN_TEXTS.get(data.train, ())}
    splits = {split: open_text(spec, split, data.columns, data.encoding) for split, spec in specs.items() if spec}
    if data.columns and not any(source.has_documents for source in splits.values()):
        raise UserError("data.columns does not apply to running text.")
    return {split: source.cleaned(data.cleanings) for split, source in splits.items()}


def open_text(spec: str, split: str, column: str = "", encoding: str = "utf-8") -> TextSource:
    """The running text or the documents that `spec` names.

    Args:
        spec: A file, a pattern or a known text.
        split: Which split of a known text to take, unless `spec` says.
        column: The name or the index of the column that holds a table's documents; by default `text`.
        encoding: That of a file without a byte-order mark.
    """
    if name := known_name(spec, KNOWN_TEXTS):
        chosen = spec.partition(":")[2]
        return _known(name, chosen or (split if len(KNOWN_TEXTS[name]) > 1 else "train"))
    if not (paths := files_named(spec)):
        looks_like_name = not any(character in spec for character in "./\\*?")
        raise unknown("file or text", spec, KNOWN_TEXTS) if looks_like_name else UserError(f"No such file: {spec}")
    [has_documents, *mixed] = {file_kind(path) in TABLE_KINDS for path in paths}
    if mixed:
        raise UserError(f"{spec} matches both tables of documents and running text.")
    choice = columns.Choice(columns.parse(column or "text", columns.DOCUMENTS), scheme=columns.DOCUMENTS)

    def read() -> Iterator[str]:
        for path in paths:
            if has_documents:
                yield from (text for (text,) in read_table(path, choice, encoding).rows)
            else:
                yield from read_text(path, encoding)

    return TextSource(spec, paths, has_documents, read)


def _known(name: str, split: str) -> TextSource:
    if split not in KNOWN_TEXTS[name]:
        raise unknown(f"split of {name}:", split, KNOWN_TEXTS[name])
    file, first, last = KNOWN_TEXTS[name][split]
    path = locate(file)

    def read() -> Iterator[str]:
        text = "".join(read_text(path, "utf-8"))
        yield text[int(first * len(text)) : int(last * len(text))]

    return TextSource(f"{name}:{split}", (path,), False, read)


def as_documents(given: Iterable[Any], cleanings: tuple[str, ...]) -> list[Document]:
    """From a Python caller's texts."""
    texts = [given] if isinstance(given, str) else list(given)
    if isinstance(given, str) or not all(isinstance(text, str | Document) for text in texts):
        raise WrongType("a list of texts", given if isinstance(given, str) else texts)
    return [text if isinstance(text, Document) else Document(clean(text, cleanings), True) for text in texts]


def encode_documents(documents: Sequence[Document], vocabulary: Vocabulary) -> list[list[int]]:
    """Without end tokens."""
    in_blocks = [list(blocks([document.text])) for document in documents]
    encoded = iter(vocabulary.encode([block for document in in_blocks for block in document], end=False))
    return [[id for _ in document for id in next(encoded)] for document in in_blocks]


def between(pieces: Iterable[str], first: int, last: int) -> Iterator[str]:
    """Characters `first` up to `last` of the text that `pieces` make."""
    at = 0
    for piece in pieces:
        if at >= last:
            return
        yield piece[max(first - at, 0) : last - at]
        at += len(piece)


def blocks(pieces: Iterable[str]) -> Iterator[str]:
    """The same text in blocks that a tokeniser can take one by one: each is cut before a space, where there is one."""
    pending, size = [], 0
    for piece in pieces:
        pending.append(piece)
        size += len(piece)
        if size < _BLOCK:
            continue
        text, at = "".join(pending), 0
        while len(text) - at >= _BLOCK:
            block = text[at : at + _BLOCK]
            cut = len(block[: max(block.rfind(" "), 0)].rstrip()) or block.rfind("\n") + 1 or _BLOCK
            yield block[:cut]
            at += cut
        pending, size = [text[at:]], len(text) - at
    if size:
        yield "".join(pending)

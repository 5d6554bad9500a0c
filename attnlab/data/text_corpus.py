"""Preparing a language model's text in three stages, each streamed and cached: splits, tokeniser, token array."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.data import corpus
from attnlab.data.holdout import digest, digests_of, hold_out
from attnlab.data.texts import Document, TextSource, between, blocks, open_text_splits
from attnlab.data.token_arrays import TokenArray
from attnlab.data.tokenizer_training import Form
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import counting, say
from attnlab.storage import cached, read_json, write_json
from configs.data import DataConfig
from configs.errors import UserError

_LONG_LINE = 30  # characters


def prepare_text(data: DataConfig, vocabulary: Vocabulary | None = None) -> corpus.Corpus:
    """The corpus that `data` describes, in `vocabulary` if one is given."""
    fingerprints = {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
    sources = open_text_splits(data)
    train, key = sources["train"], corpus.cache_key(data, sources)
    splits = cached("splits", key, lambda directory: _split(sources, data.holdout, directory))
    found = read_json(splits / "splits.json")

    def training_texts() -> Iterator[str]:
        if train.has_documents:
            return itertools.compress(filter(str.strip, train.read()), np.load(splits / "slices.npy") == 0)
        return blocks(between(train.read(), 0, found["characters"]))

    form: Form = "documents" if train.has_documents else "running text"
    chosen = corpus.find_vocabulary(
        data, vocabulary, key, lambda: corpus.spread(training_texts(), found["characters"]), form
    )
    tokens = _tokens(training_texts, train.has_documents, chosen, key)

    examples = {split: [Document(*each) for each in documents] for split, documents in found["examples"].items()}
    characters = {"train": found["characters"]} | {s: sum(len(d.text) for d in each) for s, each in examples.items()}
    facts = {
        "fingerprints": found["fingerprints"] | fingerprints,
        "longest": [0, min(data.max_length, int(tokens.lengths.max()))],
        "has_documents": train.has_documents,
        "characters": characters,
        "dropped": {"blank": found["blank"]} if found["blank"] else {},
        "seen_in_training": {split: seen for split, (seen, _) in found["seen"].items()},
    }
    described = (
        f"{len(tokens.lengths):,} documents ({found['blank']:,} blank ones dropped); "
        f"tokens in one: {corpus.describe_lengths(tokens.lengths)}"
        if train.has_documents
        else form
    )
    unit = "documents" if train.has_documents else f"lines of {_LONG_LINE} characters or more"
    repeated = (f"{seen:,} of {count:,} {split} {unit}" for split, (seen, count) in found["seen"].items() if count)
    report = [
        f"Characters: {', '.join(f'{count:,} {split}' for split, count in characters.items())}.",
        f"Training on {len(tokens.tokens):,} tokens of {described}.",
        f"Also in train, case and spacing aside: {'; '.join(repeated) or 'no line is long enough to check'}.",
        *corpus.describe_split(chosen, [tokens]),
    ]
    return corpus.Corpus(chosen, (tokens,), examples, facts, report)


def _split(sources: dict[str, TextSource], holdout: int, directory: Path) -> None:
    train, held_out = sources["train"], corpus.splits_to_hold_out(sources)
    examples = {split: source.documents() for split, source in sources.items() if split != "train"}
    texts = characters = blank = 0
    for text in counting(train.read(), "Reading texts"):
        is_blank = train.has_documents and not text.strip()
        texts, characters, blank = texts + (not is_blank), characters + len(text) * (not is_blank), blank + is_blank
    for split, source in sources.items():
        if not (any(map(str.strip, train.read())) if split == "train" else examples[split]):
            raise UserError(f"data.{split}: {source.name} is empty.")

    size = max(1, min(holdout, characters // 20))
    if train.has_documents:
        documents = ((text, text) for text in filter(str.strip, train.read()))
        wanted = math.ceil(size * texts / characters)
        digests = digests_of(documents, may_be_long=True)
        slices = hold_out(digests, len(held_out), wanted)
        np.save(directory / "slices.npy", slices)
        examples |= {split: [] for split in held_out}
        for text, number in itertools.compress(zip(filter(str.strip, train.read()), slices, strict=True), slices):
            examples[held_out[number - 1]].append(Document(text, complete=True))
            characters -= len(text)
        items = {split: [each.text for each in held] for split, held in examples.items()}
        trained = digests.sides_N2[slices == 0, 0]
    else:
        for split in reversed(held_out):
            characters -= size
            examples[split] = [Document("".join(between(train.read(), characters, characters + size)), complete=False)]
        items = {split: list(_long_lines(each.text for each in held)) for split, held in examples.items()}
        trained = np.fromiter(map(digest, _long_lines(between(train.read(), 0, characters))), np.uint64)
    seen = {
        split: [int(np.isin(np.fromiter(map(digest, held), np.uint64), trained).sum()), len(held)]
        for split, held in sorted(items.items(), reverse=True)
    }
    fingerprints = {f"data.{split}": _fingerprint(source) for split, source in sources.items()}
    found = {"examples": dict(sorted(examples.items(), reverse=True)), "characters": characters, "blank": blank}
    write_json(directory / "splits.json", found | {"fingerprints": fingerprints, "seen": seen})


def _long_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Short ones, such as a speaker's name, recur in any text."""
    return (line for piece in pieces for line in piece.split("\n") if len(line.strip()) >= _LONG_LINE)


def _fingerprint(source: TextSource) -> str:
    """A digest of the text itself, so that moving, compressing or saving a file again does not change it."""
    whole = hashlib.sha256()
    for text in filter(str.strip, source.read()) if source.has_documents else source.read():
        whole.update((f"{len(text)} {text}" if source.has_documents else text).encode())
    return whole.hexdigest()


def _tokens(texts: Callable[[], Iterable[str]], has_documents: bool, vocabulary: Vocabulary, key: Any) -> TokenArray:
    def encode(chunk: list[str]) -> list[TokenArray]:
        return [TokenArray.of(vocabulary.encode(chunk, end=has_documents), corpus.token_type(vocabulary))]

    def parts() -> Iterator[list[TokenArray]]:
        say("Tokenising the training data.")
        return corpus.in_parallel(encode, corpus.chunks(counting(texts(), "Tokenising texts"), len))

    sides = corpus.stored("tokens", [key, vocabulary.digest], parts)
    if not sides or not len(sides[0].tokens):
        raise UserError("No training tokens are left.")
    return sides[0] if has_documents else TokenArray(sides[0].tokens, np.array([len(sides[0].tokens)]))

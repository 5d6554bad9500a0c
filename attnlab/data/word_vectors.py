"""Pretrained vectors for a vocabulary's tokens, from a GloVe or word2vec file. The file is streamed, never held."""

import dataclasses
import hashlib
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from attnlab.data.corpus import Corpus
from attnlab.data.lines import file_kind, opened, read_lines
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import counting
from attnlab.storage import cached, file_digest, user_path
from configs.errors import UserError

_HEADER = re.compile(r"\s*(\d+)\s+(\d+)\s*")  # word2vec's: how many vectors, and of what size.
_GAP = re.compile(r"[ \t]+")  # A word may hold any other kind of space.
_LARGEST_SIZE, _LONGEST_WORD = 65_536, 4096


def with_word_vectors(corpus: Corpus, name: str) -> Corpus:
    """The corpus with a vector for each token, which is NaN where the file has none, and their coverage."""
    path, vocabulary = user_path(name), corpus.vocabulary
    if not path.is_file():
        raise UserError(f"model.word_vectors: no such file: {path}")
    key = [file_digest(path), file_kind(path), vocabulary.digest]
    folder = cached("vectors", key, lambda folder: np.save(folder / "vectors.npy", _match(path, vocabulary)))
    vectors_VE = np.load(folder / "vectors.npy")
    found_V, shares = ~np.isnan(vectors_VE[:, 0]), []
    # Audio and images have no words, and an encoder's tokens come with their labels.
    for ids in (side.tokens.reshape(len(side.tokens), -1)[:, 0] for side in corpus.sides if side.tokens.ndim <= 2):
        parts = np.array_split(ids, len(ids) // 2**24 + 1)
        shares.append(100 * sum(int(found_V[part].sum()) for part in parts) / len(ids))
    facts = {
        "fingerprints": corpus.facts["fingerprints"] | {"model.word_vectors": hashlib.sha256(vectors_VE).hexdigest()},
        "word_vectors": {"size": vectors_VE.shape[1], "found": int(found_V.sum()), "coverage": shares},
    }
    sides = ("source", "target") if len(shares) == 2 else ("training",)
    covered = " and ".join(f"{share:.1f}% of {side} tokens" for side, share in zip(sides, shares, strict=True))
    line = f"Word vectors of size {vectors_VE.shape[1]}: {found_V.sum():,} of {vocabulary.size:,} types; {covered}."
    return dataclasses.replace(corpus, facts=corpus.facts | facts, report=[*corpus.report, line], vectors_VE=vectors_VE)


def _match(path: Path, vocabulary: Vocabulary) -> np.ndarray:
    """A token takes the first vector of its own spelling, less any leading space, or else of that in lower case."""
    words = [piece.strip(" ") for piece in vocabulary.pieces(range(vocabulary.size))]
    read = _binary if file_kind(path) == ".bin" else _text
    vectors: dict[str, np.ndarray] = {}
    for word, vector in read(path, {*words, *map(str.lower, words)} - {""}):
        if not np.isfinite(vector).all():
            raise UserError(f"{path}: the vector of {word!r} is not finite.")
        vectors.setdefault(word, vector)
    if not vectors:
        raise UserError(f"{path} has no vector for any of this run's tokens.")
    lacking = np.full_like(next(iter(vectors.values())), np.nan)
    return np.stack([vectors.get(word, vectors.get(word.lower(), lacking)) for word in words])


def _text(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """A word and its numbers on each line. word2vec and fastText have a header, and GloVe has none."""
    advice = "Save it as UTF-8. The name of a binary word2vec file must end in .bin."
    numbered = enumerate(read_lines(path, "utf-8", advice), 1)
    lines = ((number, line.strip(" \t")) for number, line in numbered if line.strip())
    if not (first := next(lines, None)):
        raise UserError(f"{path} is empty.")
    header = _HEADER.fullmatch(first[1])
    size, count = int(header[2]) if header else len(_GAP.split(first[1])) - 1, 0
    for number, line in counting(lines if header else itertools.chain([first], lines), "Reading word vectors"):
        count += 1
        # Parsing numbers is slow, so most lines are only checked for having enough gaps.
        if count > 2 and _GAP.split(line, 1)[0] not in wanted and line.count(" ") + line.count("\t") >= size:
            continue
        fields = _GAP.split(line)
        words, vector = fields[:-size], _numbers(fields[-size:])
        # GloVe's largest set has a few words with spaces, such as ". . .".
        if not words or vector is None or (words[1:] and _numbers(words[1:]) is not None):
            expected = f"a word and {size} numbers, as line {first[0]} implies" if count > 1 or header else "a vector"
            raise UserError(
                f"{path}, line {number}, is not {expected}. Write a word and its numbers on each line, between spaces. "
                "The name of a binary word2vec file must end in .bin."
            )
        if words[0] in wanted and len(words) == 1:
            yield words[0], vector
    if header and count != int(header[1]):
        raise UserError(f"{path} has {count:,} vectors, but its first line says {int(header[1]):,}.")


def _binary(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """word2vec's header, and then each word, a space and float32 numbers."""
    with opened(path) as file:
        header = _HEADER.fullmatch(file.readline(64).decode("latin-1"))
        if not header or not 0 < int(header[2]) <= _LARGEST_SIZE:
            raise UserError(f"{path} is not a binary word2vec file, which starts with a count and a size.")
        size, buffer, at = 4 * int(header[2]), b"", 0
        for index in counting(range(int(header[1])), "Reading word vectors"):
            if len(buffer) - at < _LONGEST_WORD + size:
                buffer, at = buffer[at:] + file.read(2**20), 0
            gap = buffer.find(b" ", at, at + _LONGEST_WORD)
            if gap < 0 or gap + size >= len(buffer):
                raise UserError(f"{path} breaks off in vector {index + 1:,} of {int(header[1]):,}.")
            # word2vec cuts long words by bytes, even inside a character.
            if (word := buffer[at:gap].lstrip(b"\n").decode(errors="surrogateescape")) in wanted:
                yield word, np.frombuffer(buffer, "<f4", size // 4, gap + 1).copy()
            at = gap + 1 + size
        if (buffer[at:] + file.read(_LONGEST_WORD)).strip():
            raise UserError(f"{path} goes on past its last vector. If it is text, its name must not end in .bin.")


def _numbers(fields: list[str]) -> np.ndarray | None:
    try:
        return np.array(fields, np.float32)
    except ValueError:
        return None

"""A prepared corpus, and the parts of preparing one that all tasks share."""

import collections
import concurrent.futures
import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from attnlab.data.cleaning import clean
from attnlab.data.token_arrays import TokenArray
from attnlab.data.tokenizer_training import TRAINERS, Form
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import say
from attnlab.storage import cached, file_digest, user_path, write_text
from configs.data import DataConfig
from configs.errors import UserError
from configs.fields import Role
from configs.paths import values

# BPE's trainer holds every distinct word, at about a kilobyte each. This much text keeps it near 1 GB.
_TOKENIZER_CHARACTERS = 50_000_000
# No real token is this long, so text past this many characters for each allowed token need not be tokenised.
CHARACTERS_PER_TOKEN = 64
_CHUNK_CHARACTERS = 1_000_000
_SHOWN_TOKENS, _SAMPLED_TOKENS = 16, 10_000_000

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Corpus:
    vocabulary: Vocabulary
    sides: tuple[TokenArray, ...]  # The training data, mapped from disk. Targets come last.
    examples: dict[str, list[Any]]  # "valid" and, if there is one, "test".
    # Stored in run.json: `fingerprints` by the path of each setting that names data, the `longest` source and target
    # in training, and whatever else the task wants.
    facts: dict[str, Any]
    report: list[str]  # For people.
    vectors_VE: np.ndarray | None = None  # From model.word_vectors.
    copies: int = 1  # So many neighbouring examples are one, split in different ways.


def cache_key(data: DataConfig, sources: Mapping[str, Any]) -> list[Any]:
    """Changes with every setting and every byte that preparation reads, the tokeniser aside."""
    files = {split: [source.name, *map(file_digest, source.files)] for split, source in sources.items()}
    return [type(data).__name__, values(data, Role.DATA), files]


def splits_to_hold_out(sources: Mapping[str, Any]) -> list[str]:
    return [] if "valid" in sources else [split for split in ("valid", "test") if split not in sources]


def tokenizer_fingerprint(data: DataConfig) -> str:
    if data.tokenizer in TRAINERS:
        return data.tokenizer
    path = user_path(data.tokenizer)
    if not path.is_file():
        raise UserError(f"data.tokenizer must be {', '.join(TRAINERS)} or a tokenizer.json. No such file: {path}")
    return file_digest(path)


def find_vocabulary(
    data: DataConfig, inherited: Vocabulary | None, key: Any, texts: Callable[[], Iterable[str]], form: Form
) -> Vocabulary:
    """Another run's tokeniser, the given one, or one trained once on `texts`; with any added tokens."""

    def train(directory: Path) -> None:
        say(f"Training a {data.tokenizer} tokeniser of up to {data.vocab_size:,} tokens.")
        write_text(directory / "tokenizer.json", TRAINERS[data.tokenizer](texts(), data.vocab_size, form).to_str())

    def file() -> Path:
        if data.tokenizer in TRAINERS:
            return cached("tokenizers", [key, data.tokenizer], train) / "tokenizer.json"
        return user_path(data.tokenizer)

    added = [token.strip() for token in data.added_tokens.split(",") if token.strip()]
    for token in added:
        if (cleaned := clean(token, data.cleanings)) != token:
            advice = f"Add {cleaned!r} instead" if cleaned.strip() else "Leave it out"
            raise UserError(
                f"data.added_tokens: no text has {token!r} after data.clean={data.clean}. {advice}, or clean less."
            )
    return (inherited or Vocabulary.adopt(file())).extended(added)


def spread(items: Iterable[T], characters: int) -> Iterator[T]:
    """All the items, or evenly spaced ones if they have too many characters in all to train a tokeniser on."""
    return itertools.islice(items, 0, None, max(1, math.ceil(characters / _TOKENIZER_CHARACTERS)))


def chunks(items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def in_parallel(encode: Callable[[T], Any], every: Iterable[T]) -> Iterator[Any]:
    """In order. A tokeniser uses every core and releases the GIL, so reading and writing go on while it works."""
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        pending: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        for chunk in every:
            pending.append(threads.submit(encode, chunk))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def describe_lengths(lengths: np.ndarray) -> str:
    common = np.quantile(lengths, 0.99, method="higher")
    return f"mean {lengths.mean():,.1f}, 99% up to {common:,}, longest {lengths.max():,}"


def describe_split(vocabulary: Vocabulary, sides: Sequence[TokenArray]) -> list[str]:
    first = sides[0][0][:_SHOWN_TOKENS].tolist()
    lines = [f"First tokens: {json.dumps(vocabulary.pieces(first), ensure_ascii=False)}"]
    if vocabulary.unknown is not None:
        share = np.concatenate([side.tokens[:_SAMPLED_TOKENS] == vocabulary.unknown for side in sides]).mean()
        lines.append(f"Unknown to the tokeniser: {share:.2%} of training tokens.")
    return lines


def token_type(vocabulary: Vocabulary) -> np.dtype:
    return np.dtype(np.uint16 if vocabulary.size <= 2**16 else np.uint32)


def stored(kind: str, key: Any, parts: Callable[[], Iterable[Sequence[TokenArray]]]) -> tuple[TokenArray, ...]:
    """Each side's sequences, written to the cache once, as they come, and mapped from there. A part has every side."""

    def write(directory: Path) -> None:
        lengths, like = collections.defaultdict(list), {}
        for part in parts():
            for number, side in enumerate(part):
                with (directory / f"{number}.tokens").open("ab") as file:
                    file.write(side.tokens.tobytes())
                lengths[number].append(side.lengths)
                like[number] = side.tokens[:0]
        for number, each in lengths.items():
            np.savez(directory / f"{number}.npz", lengths=np.concatenate(each), like=like[number])

    def mapped(index_file: Path) -> TokenArray:
        with np.load(index_file) as index:
            like, lengths = index["like"], index["lengths"]
        tokens = np.memmap(index_file.with_suffix(".tokens"), like.dtype, "r") if lengths.any() else like
        return TokenArray(np.asarray(tokens).reshape(int(lengths.sum()), *like.shape[1:]), lengths)

    return tuple(map(mapped, sorted(cached(kind, key, write).glob("*.npz"))))


def listing(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())

"""A prepared corpus, and the parts of preparing one that all tasks share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import TRAINERS, Vocabulary
from attnlab.messages import say
from attnlab.storage import cached, file_digest, write_text
from configs.data import DataConfig
from configs.errors import UserError
from configs.fields import Role
from configs.paths import values

# Part of every cache key. Raise it whenever the same files and settings would be prepared differently.
_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Corpus:
    vocabulary: Vocabulary
    sides: tuple[TokenArray, ...]  # The training data, mapped from disk. Targets come last.
    examples: dict[str, list[Any]]  # "valid" and, if there is one, "test".
    # Stored in run.json: `fingerprints` by the path of each setting that names data, the `longest` source and target
    # in training, and whatever else the task wants.
    facts: dict[str, Any]
    report: list[str]  # For people.


def cache_key(data: DataConfig, sources: Mapping[str, Any]) -> list[Any]:
    """Changes with every setting and every byte that preparation reads, the tokeniser aside."""
    files = {split: [source.name, *map(file_digest, source.files)] for split, source in sources.items()}
    return [_VERSION, type(data).__name__, values(data, Role.DATA), files]


def splits_to_hold_out(sources: Mapping[str, Any]) -> list[str]:
    return [] if "valid" in sources else [split for split in ("valid", "test") if split not in sources]


def tokenizer_fingerprint(data: DataConfig) -> str:
    if data.tokenizer in TRAINERS:
        return data.tokenizer
    path = Path(data.tokenizer).expanduser()
    if not path.is_file():
        raise UserError(f"data.tokenizer must be {', '.join(TRAINERS)} or a tokenizer.json. No such file: {path}")
    return file_digest(path)


def find_vocabulary(data: DataConfig, key: Any, texts: Callable[[], Iterable[str]], sentences: bool) -> Vocabulary:
    """The given tokeniser, or one trained once on `texts`."""
    if data.tokenizer not in TRAINERS:
        return Vocabulary.adopt(Path(data.tokenizer).expanduser())

    def train(directory: Path) -> None:
        say(f"Training a {data.tokenizer} tokeniser of up to {data.vocab_size:,} tokens.")
        write_text(directory / "tokenizer.json", TRAINERS[data.tokenizer](texts(), data.vocab_size, sentences).to_str())

    return Vocabulary.adopt(cached("tokenizers", [key, data.tokenizer], train) / "tokenizer.json")


def token_type(vocabulary: Vocabulary) -> np.dtype:
    return np.dtype(np.uint16 if vocabulary.size <= 2**16 else np.uint32)


def tokenize_once(key: Any, vocabulary: Vocabulary, build: Callable[[Path], None]) -> Path:
    def announced(directory: Path) -> None:
        say("Tokenising the training data.")
        build(directory)

    return cached("tokens", [key, vocabulary.to_json(), vocabulary.end], announced)

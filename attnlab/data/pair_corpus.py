"""Preparing pairs in three stages, each streamed and cached: splits, tokeniser, token arrays."""

import collections
import contextlib
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from attnlab.data import corpus
from attnlab.data.holdout import hold_out
from attnlab.data.sources import Pair, Source, open_splits
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.storage import cached, read_json, write_json
from configs.data import DataConfig
from configs.errors import UserError

_CHUNK_PAIRS = 8192
# No real token is this long, so a side with more characters than this for each allowed token is dropped untokenised.
_CHARACTERS_PER_TOKEN = 64


def prepare_pairs(data: DataConfig, vocabulary: Vocabulary | None = None) -> corpus.Corpus:
    """The corpus that `data` describes, in `vocabulary` if one is given."""
    fingerprints = {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
    sources = open_splits(data)
    key = corpus.cache_key(data, sources)
    splits = cached("splits", key, lambda directory: _split(sources, data.holdout, directory))
    found = read_json(splits / "splits.json")

    def training_pairs() -> Iterator[Pair]:
        return itertools.compress(filter(all, sources["train"]), np.load(splits / "slices.npy") == 0)

    def training_texts() -> Iterator[str]:
        return (side for pair in training_pairs() if _may_fit(pair, data.max_length) for side in pair)

    chosen = vocabulary or corpus.find_vocabulary(data, key, training_texts, sentences=True)
    dtype = corpus.token_type(chosen)
    tokens = corpus.tokenize_once(
        key, chosen, lambda to: _tokenize(training_pairs(), chosen, data.max_length, dtype, to)
    )
    sides = tuple(
        TokenArray(np.memmap(tokens / f"{side}.tokens", dtype, "r"), np.fromfile(tokens / f"{side}.lengths", np.int32))
        for side in Pair._fields
    )

    examples = {split: [Pair(*pair) for pair in pairs] for split, pairs in found["examples"].items()}
    counts = {"train": len(sides[0].lengths)} | {split: len(pairs) for split, pairs in examples.items()}
    dropped = found["dropped"] | read_json(tokens / "dropped.json")
    facts = {
        "fingerprints": found["fingerprints"] | fingerprints,
        "longest": [int(side.lengths.max()) for side in sides],
        "column_names": sources["train"].read().names,
        "pairs": counts,
        "dropped": dropped,
    }
    source, target = chosen.decode(side.tokens[: side.lengths[0]].tolist() for side in sides)
    report = [
        f"Pairs: {_listing(counts)}. Dropped from train: {_listing(dropped) or 'none'}.",
        f"First pair: {source}  ->  {target}",
    ]
    return corpus.Corpus(chosen, sides, examples, facts, report)


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _split(sources: dict[str, Source], holdout: int, directory: Path) -> None:
    train = sources["train"]
    dropped: collections.Counter[str] = collections.Counter()
    fingerprints = {"data.train": _fingerprint(_without_blanks(train, dropped))}
    if not any(map(all, train)):
        raise UserError(f"{train.name} has no pair with text on both sides.")

    examples = {split: list(source) for split, source in sources.items() if split != "train"}
    for split, pairs in examples.items():
        if not any(map(any, pairs)):
            raise UserError(f"data.{split}: {sources[split].name} is empty.")
    fingerprints |= {f"data.{split}": _fingerprint(filter(any, pairs)) for split, pairs in examples.items()}

    held_out = corpus.splits_to_hold_out(sources)
    if held_out:
        slices = hold_out(filter(all, train), len(held_out), holdout)
        examples |= {split: [] for split in held_out}
        for pair, number in itertools.compress(zip(filter(all, train), slices, strict=True), slices):
            examples[held_out[number - 1]].append(pair)
    else:
        slices = np.zeros(sum(map(all, train)), np.uint8)
    np.save(directory / "slices.npy", slices)
    write_json(directory / "splits.json", {"examples": examples, "fingerprints": fingerprints, "dropped": dropped})


def _without_blanks(pairs: Iterable[Pair], dropped: collections.Counter[str]) -> Iterator[Pair]:
    for pair in pairs:
        if all(pair):
            yield pair
        else:
            dropped["blank target" if pair.source else "blank source" if pair.target else "blank on both sides"] += 1


def _fingerprint(pairs: Iterable[Pair]) -> str:
    """A digest of the text itself, so that moving, compressing or saving a file again does not change it."""
    digest = hashlib.sha256()
    for source, target in pairs:
        digest.update(f"{len(source)} {len(target)} {source}{target}".encode())
    return digest.hexdigest()


def _may_fit(pair: Pair, max_length: int) -> bool:
    return max(map(len, pair)) <= _CHARACTERS_PER_TOKEN * max_length


def _tokenize(pairs: Iterator[Pair], vocabulary: Vocabulary, max_length: int, dtype: np.dtype, directory: Path) -> None:
    read = kept = 0
    with contextlib.ExitStack() as stack:
        files = [
            [stack.enter_context((directory / f"{side}.{part}").open("wb")) for part in ("tokens", "lengths")]
            for side in Pair._fields
        ]
        while chunk := list(itertools.islice(pairs, _CHUNK_PAIRS)):
            candidates = [pair for pair in chunk if _may_fit(pair, max_length)]
            sides = [vocabulary.encode([pair[side] for pair in candidates]) for side in (0, 1)]
            fits = [max(len(source), len(target)) <= max_length for source, target in zip(*sides, strict=True)]
            for sequences, (token_file, length_file) in zip(sides, files, strict=True):
                side = TokenArray.of(list(itertools.compress(sequences, fits)), dtype)
                token_file.write(side.tokens.tobytes())
                length_file.write(side.lengths.tobytes())
            read, kept = read + len(chunk), kept + sum(fits)
    if not kept:
        raise UserError(f"All {read:,} training pairs are longer than data.max_length={max_length} tokens.")
    write_json(
        directory / "dropped.json", {f"longer than data.max_length={max_length}": read - kept} if read > kept else {}
    )

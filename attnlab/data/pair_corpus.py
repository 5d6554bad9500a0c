"""Preparing pairs in three stages, each streamed and cached: splits, tokeniser, token arrays."""

import collections
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from attnlab.data import corpus
from attnlab.data.bpe_dropout import BpeDropout
from attnlab.data.holdout import digests_of, hold_out, seen_in_training
from attnlab.data.sources import Pair, Source, open_splits
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import counting, say
from attnlab.storage import cached, read_json, write_json
from configs.data import PairConfig
from configs.errors import UserError


def prepare_pairs(data: PairConfig, vocabulary: Vocabulary | None = None) -> corpus.Corpus:
    """The corpus that `data` describes, in `vocabulary` if one is given."""
    fingerprints = {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
    sources = open_splits(data)
    key = corpus.cache_key(data, sources)
    splits = cached("splits", key, lambda directory: _split(sources, data, directory))
    found = read_json(splits / "splits.json")

    slices = np.load(splits / "slices.npy")
    total = int((slices == 0).sum())

    def training_pairs(doing: str) -> Iterator[Pair]:
        return counting(itertools.compress(filter(all, sources["train"]), slices == 0), doing, total)

    def training_texts() -> Iterator[str]:
        sample = corpus.spread(training_pairs("Reading pairs for the tokeniser"), found["characters"])
        return (side for pair in sample if _may_fit(pair, data) for side in pair)

    def tokenized() -> Iterator[list[TokenArray]]:
        say("Tokenising the training data.")
        return _tokenize(training_pairs("Tokenising pairs"), chosen, data)

    chosen = corpus.find_vocabulary(data, vocabulary, key, training_texts, "sentences")
    sides = corpus.stored("tokens", [key, chosen.digest], tokenized)
    kept, too_long = len(sides[0].lengths) // data.copies, f"longer than data.max_length={data.max_length}"
    if not kept:
        raise UserError(f"All {total:,} training pairs are {too_long} tokens.")

    examples = {split: [Pair(*pair) for pair in pairs] for split, pairs in found["examples"].items()}
    counts = {"train": kept} | {split: len(pairs) for split, pairs in examples.items()}
    dropped = found["dropped"] | ({too_long: total - kept} if total > kept else {})
    facts = {
        "fingerprints": found["fingerprints"] | fingerprints,
        "longest": [int(side.lengths.max()) for side in sides],
        "column_names": sources["train"].read().names,
        "pairs": counts,
        "dropped": dropped,
        "seen_in_training": found["seen"],
    }
    source, target = chosen.decode(side[0].tolist() for side in sides)
    repeated = (f"{n['pairs']:,} {split} pairs, and {n['sources']:,} sources" for split, n in found["seen"].items())
    report = [
        f"Pairs: {corpus.listing(counts)}. Dropped from train: {corpus.listing(dropped) or 'none'}.",
        *(f"Tokens in a {name}: {corpus.describe_lengths(sides[n].lengths)}." for n, name in enumerate(Pair._fields)),
        f"Also in train, case and spacing aside: {'; '.join(repeated)}.",
        f"First pair: {source}  ->  {target}",
        *[f"Sources are cut to data.max_length={data.max_length} tokens."] * data.has_documents,
        *corpus.describe_split(chosen, sides),
    ]
    return corpus.Corpus(chosen, sides, examples, facts, report, copies=data.copies)


def _split(sources: dict[str, Source], data: PairConfig, directory: Path) -> None:
    train, tally = sources["train"], _Tally()
    digests = digests_of(tally.of(counting(train, "Reading pairs")), may_be_long=data.has_documents)
    if not tally.characters:
        raise UserError(f"{train.name} has no pair with text on both sides.")
    fingerprints = {"data.train": tally.fingerprint.hexdigest()}

    examples = {split: list(source) for split, source in sources.items() if split != "train"}
    for split, pairs in examples.items():
        if not any(map(any, pairs)):
            raise UserError(f"data.{split}: {sources[split].name} is empty.")
        fingerprints[f"data.{split}"] = hashlib.sha256(b"".join(map(_as_bytes, filter(any, pairs)))).hexdigest()

    held_out = corpus.splits_to_hold_out(sources)
    # Two documents are no copies of each other just because one short summary fits both.
    linked = digests._replace(sides_N2=digests.sides_N2[:, [0, 0]]) if data.has_documents else digests
    slices = hold_out(linked, len(held_out), data.holdout)
    examples |= {split: [] for split in held_out}
    again = counting(filter(all, train), "Holding out pairs", len(slices))
    for pair, number in zip(itertools.compress(again, slices), slices[slices > 0], strict=True) if held_out else ():
        examples[held_out[number - 1]].append(pair)
    seen = {split: seen_in_training(pairs, digests.sides_N2[slices == 0]) for split, pairs in examples.items()}
    np.save(directory / "slices.npy", slices)
    found = {"examples": examples, "fingerprints": fingerprints, "dropped": tally.dropped, "seen": seen}
    write_json(directory / "splits.json", found | {"characters": tally.characters})


class _Tally:
    """The fingerprint is of the text itself, so that moving, compressing or sharding a file does not change it."""

    def __init__(self) -> None:
        self.fingerprint, self.characters, self.dropped = hashlib.sha256(), 0, collections.Counter[str]()

    def of(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Those with text on both sides."""
        for pair in pairs:
            if all(pair):
                self.fingerprint.update(_as_bytes(pair))
                self.characters += len(pair.source) + len(pair.target)
                yield pair
            else:
                self.dropped[
                    "blank target" if pair.source else "blank source" if pair.target else "blank on both sides"
                ] += 1


def _as_bytes(pair: Pair) -> bytes:
    return f"{len(pair.source)} {len(pair.target)} {pair.source}{pair.target}".encode()


def encode_sources(texts: Sequence[str], vocabulary: Vocabulary, data: PairConfig) -> list[list[int]]:
    """Behind any prefix. A document is cut to data.max_length, its end token included."""
    texts = _prefixed(texts, data)
    if not data.has_documents:
        return vocabulary.encode(texts)
    encoded = vocabulary.encode([text[: corpus.CHARACTERS_PER_TOKEN * data.max_length] for text in texts], end=False)
    return [[*ids[: data.max_length - 1], vocabulary.end] for ids in encoded]


def _prefixed(texts: Sequence[str], data: PairConfig) -> Sequence[str]:
    return [f"{data.source_prefix.rstrip()} {text}" for text in texts] if data.source_prefix else texts


def _may_fit(pair: Pair, data: PairConfig) -> bool:
    return max(map(len, pair[data.has_documents :])) <= corpus.CHARACTERS_PER_TOKEN * data.max_length


def _tokenize(pairs: Iterator[Pair], vocabulary: Vocabulary, data: PairConfig) -> Iterator[list[TokenArray]]:
    """The sources and the targets of those that fit, a chunk at a time."""
    max_length, dtype = data.max_length, corpus.token_type(vocabulary)
    dropout = BpeDropout(vocabulary, data.bpe_dropout) if data.bpe_dropout else None

    def with_copies(texts: list[str], usual: list[list[int]]) -> TokenArray:
        if not dropout or not texts:
            return TokenArray.of(usual, dtype)
        ways = dropout.segmentations(texts, data.copies)
        # No pair is lost to dropout: a split that is too long gives way to the usual one.
        chosen = [way[n] if way.lengths[n] <= max_length else ids for n, ids in enumerate(usual) for way in ways]
        return TokenArray.joined(chosen, dtype)

    def encode(chunk: list[Pair]) -> list[TokenArray]:
        candidates = [pair for pair in chunk if _may_fit(pair, data)]
        sources, targets = ([pair[side] for pair in candidates] for side in (0, 1))
        sides = encode_sources(sources, vocabulary, data), vocabulary.encode(targets)
        fits = [max(len(source), len(target)) <= max_length for source, target in zip(*sides, strict=True)]
        return [
            with_copies(list(itertools.compress(texts, fits)), list(itertools.compress(sequences, fits)))
            for texts, sequences in zip((_prefixed(sources, data), targets), sides, strict=True)
        ]

    return corpus.in_parallel(encode, corpus.chunks(pairs, lambda pair: len(pair[0]) + len(pair[1])))

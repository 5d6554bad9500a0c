"""Audio or images, each with a text. They are decoded once, into arrays in the cache."""

import concurrent.futures
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnlab.data import corpus, splits
from attnlab.data.cleaning import clean
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from attnlab.messages import counting
from attnlab.storage import cached, cached_json, digest, user_path
from configs.data import DataConfig
from configs.errors import UserError, WrongType

_CHUNK = 64


class Item(NamedTuple):
    """An example that has not been decoded yet."""

    name: str
    stamp: str  # Changes whenever what it holds may have.
    content: Any  # What the decoder takes: a path, a file's bytes, an array, or a part of an audio file.
    target: str


class Medium(NamedTuple):
    source: np.ndarray
    target: str
    name: str


class Decoder(NamedTuple):
    """`function(content, name, *settings)` gives an array."""

    function: Callable[..., np.ndarray]
    settings: tuple[int, ...]
    bits_in_use: Callable[[Any, str], int] | None = None  # For images, whose scale is found from the whole set.

    def with_bits(self, bits: int) -> "Decoder":
        """For a set whose 16-bit images use so many `bits`, or 0 if it has none."""
        return self._replace(settings=(*self.settings, bits)) if bits else self

    def __call__(self, contents: Sequence[Any], names: Sequence[str]) -> list[np.ndarray]:
        with concurrent.futures.ThreadPoolExecutor() as threads:  # Codecs release the GIL.
            return list(
                threads.map(lambda content, name: self.function(content, name, *self.settings), contents, names)
            )

    def given(self, contents: Sequence[Any], first: int = 1) -> list[np.ndarray]:
        """From a caller's paths or arrays. A blank path gives an empty array."""
        paths = [user_path(each.strip()) if isinstance(each, str) else each for each in contents]
        names = [str(each) if isinstance(each, Path) else f"Input {n}" for n, each in enumerate(paths, first)]
        filled = [not isinstance(each, str) or bool(each.strip()) for each in contents]
        arrays = iter(self(list(itertools.compress(paths, filled)), list(itertools.compress(names, filled))))
        return [next(arrays) if is_filled else np.zeros(0) for is_filled in filled]

    def media(self, items: Sequence[Item]) -> list[Medium]:
        arrays = self([each.content for each in items], [each.name for each in items])
        return [Medium(array, each.target, each.name) for array, each in zip(arrays, items, strict=True)]

    def examples(self, given: Sequence[Any], cleanings: tuple[str, ...] = ()) -> list[Medium]:
        """From a caller's (path or array, text)."""
        if not all(isinstance(each, tuple | list) and len(each) == 2 + isinstance(each, Medium) for each in given):
            raise WrongType("a list of (file, text) pairs", given)
        arrays = iter(self.given([each[0] for each in given if not isinstance(each, Medium)]))
        return [
            each if isinstance(each, Medium) else Medium(next(arrays), clean(str(each[1]), cleanings).strip(), "")
            for each in given
        ]


def file_item(path: Path, name: str, target: str) -> Item:
    try:
        status = path.stat()
    except (OSError, ValueError):
        raise UserError(f"No such file: {path}") from None
    return Item(name, f"{path.resolve()} {status.st_size} {status.st_mtime_ns}", path, target)


class Media(NamedTuple):
    sources: TokenArray  # Of training.
    targets: list[str]
    given_targets: list[str]  # With those that were held out.
    examples: dict[str, list[Medium]]
    facts: dict[str, Any]
    report: list[str]


def prepare_media(data: DataConfig, reader: splits.Reader[Item], decoder: Decoder) -> Media:
    """Copies of one clip or image stay on the same side of a held-out slice, whatever their names."""
    given = reader.read_splits(data)
    distinct = {item.stamp: item for items in given.values() for item in items}
    bits = _bits_of_set(distinct, decoder.bits_in_use) if decoder.bits_in_use else 0
    decoder = decoder.with_bits(bits)
    key = digest([list(distinct), decoder.function.__name__, decoder.settings])

    def decode() -> Iterator[list[TokenArray]]:
        waiting = counting(distinct.values(), "Decoding files", len(distinct))
        while chunk := list(itertools.islice(waiting, _CHUNK)):
            yield [TokenArray.joined([each.source for each in decoder.media(chunk)])]

    def identify(folder: Path) -> None:
        np.save(folder / "digests.npy", [hashlib.sha256(arrays[n].data).hexdigest()[:24] for n in range(len(distinct))])

    [arrays], place = corpus.stored("media", key, decode), {stamp: index for index, stamp in enumerate(distinct)}
    digests = np.load(cached("media_digests", key, identify) / "digests.npy").tolist()

    def content(item: Item) -> str:
        return digests[place[item.stamp]]

    found = splits.with_held_out(given, data.holdout, content)
    facts: dict[str, Any] = {
        "fingerprints": splits.fingerprints({n: ((content(i), i.target) for i in items) for n, items in given.items()}),
        "examples": splits.counts(found),
    }
    report, train = splits.describe(found, content), found.pop("train")
    examples = {name: [Medium(arrays[place[i.stamp]], i.target, i.name) for i in held] for name, held in found.items()}
    sources = arrays.take(np.array([place[each.stamp] for each in train]))
    if bits:
        facts["image_bits"] = bits
        report.append(f"The 16-bit images use {bits} bits, so white is {2**bits - 1:,}.")
    report.append(f"First example: {train[0].name}  ->  {train[0].target}")
    return Media(
        sources, [each.target for each in train], [each.target for each in given["train"]], examples, facts, report
    )


def _bits_of_set(items: dict[str, Item], bits_in_use: Callable[[Any, str], int]) -> int:
    """One scale serves all `items`, so that a dark image stays darker than the others."""

    def survey() -> int:
        waiting = counting(items.values(), "Inspecting images", len(items))
        return max(bits_in_use(item.content, item.name) for item in waiting)

    return cached_json("image_bits", list(items), survey)


def with_texts(media: Media, data: DataConfig, inherited: Vocabulary | None, longest_source: int) -> corpus.Corpus:
    """The corpus whose targets are the media's texts, tokenised."""
    fingerprints = media.facts["fingerprints"] | {"data.tokenizer": corpus.tokenizer_fingerprint(data)}
    key = [digest(media.targets), data.vocab_size]
    vocabulary = corpus.find_vocabulary(data, inherited, key, lambda: media.targets, "sentences")
    targets = TokenArray.of(vocabulary.encode(media.targets))
    kept = np.flatnonzero((targets.lengths <= data.max_length) & (media.sources.lengths <= longest_source))
    if not len(kept):
        raise UserError(f"All {len(media.targets):,} training examples are longer than data.max_length.")
    sides, dropped = (media.sources.take(kept), targets.take(kept)), len(media.targets) - len(kept)
    facts = media.facts | {"fingerprints": fingerprints, "longest": [int(side.lengths.max()) for side in sides]}
    report = [
        *media.report,
        f"Positions in a source: {corpus.describe_lengths(sides[0].lengths)}.",
        f"Tokens in a target: {corpus.describe_lengths(sides[1].lengths)}.",
        *[f"Dropped from train: {dropped:,} longer than data.max_length={data.max_length}."] * bool(dropped),
    ]
    return corpus.Corpus(vocabulary, sides, media.examples, facts | {"dropped": {"too long": dropped}}, report)

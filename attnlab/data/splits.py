"""Finding, reading and holding out the splits of a task whose examples are listed in memory."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from attnlab.data.corpus import listing, splits_to_hold_out
from attnlab.data.holdout import digests_of, hold_out
from attnlab.data.shards import files_named, known_name, paths_named
from configs.data import DataConfig
from configs.errors import UserError, unknown

T = TypeVar("T")

# For each split that a set has, the function that reads it.
Opened = Mapping[str, Callable[[], list[T]]]


class Reader(NamedTuple, Generic[T]):
    known: Mapping[str, Callable[[], Opened[T]]]
    open_files: Callable[[str], Opened[T]]  # Files without splits of their own are "train".

    def read(self, spec: str, split: str, what: str = "") -> list[T]:
        """`split` picks among a set's splits, unless `spec` does: sst2:valid."""
        name = known_name(spec, self.known)
        splits = self.known[name]() if name else self.open_files(spec)
        if name and (chosen := spec.partition(":")[2]):
            if chosen not in splits:
                raise unknown(f"split of {name}:", chosen, splits)
            split = chosen
        elif len(splits) == 1:
            [split] = splits
        if split not in splits:
            raise UserError(f"{spec} has no {split} split, only {' and '.join(splits)}.")
        if not (examples := splits[split]()):
            raise UserError(f"{what}{spec} is empty.")
        return examples

    def read_splits(self, data: DataConfig) -> dict[str, list[T]]:
        """Those that are given, or that come with the training set."""
        if not data.train:
            raise UserError("This config has no data. Set data.train; --help says what it takes.")
        if known_name(data.train, self.known):
            own = self.known[data.train]() if data.train in self.known else {}
        else:
            own = self.open_files(data.train)
        specs = {"train": data.train, "valid": data.valid, "test": data.test}
        specs |= {split: specs[split] or data.train for split in own}
        return {split: self.read(spec, split, f"data.{split}: ") for split, spec in specs.items() if spec}


def existing_files(spec: str, known: Iterable[str]) -> tuple[Path, ...]:
    """The files that `spec` names. If there are none, the error suggests any of the `known` sets that it is like."""
    if paths := files_named(spec):
        return paths
    if paths_named(spec):
        raise UserError(f"{spec} is not a regular file.")
    is_name = not any(character in spec for character in "./\\*?")
    raise unknown("file or data set", spec, known) if is_name else UserError(f"No such file: {spec}")


def with_held_out(
    splits: Mapping[str, list[T]], most: int, group: Callable[[T], str], link: Callable[[T], str] | None = None
) -> dict[str, list[T]]:
    """Train, valid and any test, in that order.

    Args:
        splits: The examples that were given. What they lack is held out of "train".
        most: About how many examples a held-out slice has.
        group: Gives an example's key. Examples with one key, case and spacing aside, stay together.
        link: Gives a second key, which keeps an example with any other that has it as either of its keys.
    """
    names = splits_to_hold_out(splits)
    train = splits["train"]
    keys = ((group(example), (link or group)(example)) for example in train)
    slices = hold_out(digests_of(keys, may_be_long=True), len(names), most)
    found = dict(splits)
    for number, name in enumerate(["train", *names]):
        found[name] = list(itertools.compress(train, slices == number))
    return {name: found[name] for name in ("train", "valid", "test") if name in found}


def fingerprints(splits: Mapping[str, Iterable[Any]]) -> dict[str, str]:
    """Of the examples themselves, so that moving or saving a file again does not change them."""
    digests = {f"data.{split}": hashlib.sha256() for split in splits}
    for digest, examples in zip(digests.values(), splits.values(), strict=True):
        for example in examples:
            digest.update(json.dumps(example).encode())
    return {path: digest.hexdigest() for path, digest in digests.items()}


def describe(splits: Mapping[str, Sequence[T]], identity: Callable[[T], Any]) -> list[str]:
    trained = set(map(identity, splits["train"]))
    seen = {name: sum(identity(example) in trained for example in splits[name]) for name in splits if name != "train"}
    return [f"Examples: {listing(counts(splits))}. Also in train: {listing(seen)}."]


def counts(splits: Mapping[str, Sequence[Any]]) -> dict[str, int]:
    return {name: len(examples) for name, examples in splits.items()}

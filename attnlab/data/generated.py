"""Generated tasks whose test inputs are longer than their training inputs: `copy:train=20:test=40`."""

import functools
import random
import string
import zlib
from collections.abc import Callable, Iterator, Mapping

from attnlab.data.scan import scan_pairs
from configs.errors import UserError, unknown
from configs.fields import convert

Pairs = Iterator[tuple[str, str]]

_KEYS = [first + second for first in "bcdfghjklmnpqrstvwxz" for second in "aeiouy"]
_SHORTEST, _LONGEST = 3, 2 * len(_KEYS)
_DEFAULTS = {"train": 20, "test": 40, "pairs": 50_000}
_EVALUATION_PAIRS = {"valid": 500, "test": 2000}


def _copy(chance: random.Random, words: int) -> tuple[str, str]:
    text = " ".join(chance.choices(string.ascii_lowercase, k=words))
    return text, text


def _reverse(chance: random.Random, words: int) -> tuple[str, str]:
    text, _ = _copy(chance, words)
    return text, text[::-1]


def _addition(chance: random.Random, words: int) -> tuple[str, str]:
    """`4 7 + 5` gives `5 2`."""
    cut = 1 + int(chance.random() * (words - 2))
    a, b = (chance.choices("123456789") + chance.choices(string.digits, k=size - 1) for size in (cut, words - 1 - cut))
    return " ".join([*a, "+", *b]), " ".join(str(int("".join(a)) + int("".join(b))))


def _retrieval(chance: random.Random, words: int) -> tuple[str, str]:
    """`ba 3 ko 7 ? ko` gives `7`. The number of words is rounded down to an even one, of at least 4."""
    keys = sorted(_KEYS, key=lambda _: chance.random())[: max(1, words // 2 - 1)]
    table = dict(zip(keys, chance.choices(string.digits, k=len(keys)), strict=True))
    [asked] = chance.choices(keys)
    return " ".join([*(f"{key} {value}" for key, value in table.items()), "?", asked]), table[asked]


_MAKERS = {"copy": _copy, "reverse": _reverse, "addition": _addition, "retrieval": _retrieval}
GENERATED = ("scan", *_MAKERS)


def generators(name: str, assignments: list[str]) -> Mapping[str, Callable[[], Pairs]]:
    """For each split that the task has, a function that gives its pairs."""
    settings = {"cutoff": 0} if name == "scan" else dict(_DEFAULTS)
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if key not in settings:
            raise unknown(f"setting of {name}:", key, settings)
        settings[key] = convert(f"{name}:{key}", int, value)
    if name == "scan":
        if not assignments:
            return {"train": scan_pairs}
        _check(name, "cutoff", settings, 4, 47)
        return {split: functools.partial(_scan, settings["cutoff"], split) for split in ("train", "valid", "test")}
    for key in ("train", "test"):
        _check(name, key, settings, _SHORTEST + 1, _LONGEST)
    _check(name, "pairs", settings, 1, 10_000_000)
    return {split: functools.partial(_sample, name, settings, split) for split in ("train", "valid", "test")}


def _check(name: str, key: str, settings: dict[str, int], least: int, most: int) -> None:
    if not least <= settings[key] <= most:
        raise UserError(f"{name}:{key} must be from {least} to {most}; got {settings[key]}.")


def _split_of(text: str) -> str:
    """A tenth each for validation and test. It is decided by the text, so the splits can share nothing."""
    return {0: "valid", 1: "test"}.get(zlib.crc32(text.encode()) % 10, "train")


def _sample(name: str, settings: dict[str, int], split: str) -> Pairs:
    """Source lengths are uniform, up to the split's longest."""
    chance, longest = random.Random(f"{name} {split}"), settings["test" if split == "test" else "train"]
    for _ in range(_EVALUATION_PAIRS.get(split, settings["pairs"])):
        words = _SHORTEST + int(chance.random() * (longest - _SHORTEST + 1))
        while _split_of((pair := _MAKERS[name](chance, words))[0]) != split:
            pass
        yield pair


def _scan(cutoff: int, split: str) -> Pairs:
    """Commands of more than `cutoff` actions are the test set. A tenth of the rest are for validation."""
    for command, actions in scan_pairs():
        short_split = "valid" if _split_of(actions) == "valid" else "train"
        if ("test" if len(actions.split()) > cutoff else short_split) == split:
            yield command, actions

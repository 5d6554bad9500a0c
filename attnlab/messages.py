"""Messages for people. They go to standard error, so that standard output holds only results."""

import re
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

T = TypeVar("T")

_SECONDS_BETWEEN_COUNTS = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(message: str) -> None:
    console.print(printable(message))


def counting(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """The same items. A pass that takes long says how far it is, every few seconds."""
    said = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if count % 64 == 0 and time.monotonic() - said > _SECONDS_BETWEEN_COUNTS:
            say(f"{doing}: {count:,}{f' of {total:,}' if total else ''}")
            said = time.monotonic()


def printable(text: str) -> str:
    """Messages quote users' text, and a terminal would obey the escape codes in it."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)

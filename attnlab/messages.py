"""Messages for people. They go to standard error, so that standard output holds only results."""

import re

from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(message: str) -> None:
    console.print(printable(message))


def printable(text: str) -> str:
    """Messages quote users' text, and a terminal would obey the escape codes in it."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)

"""The error that blames the input and not the program."""

import difflib
import reprlib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can fix. The message names the file, line or setting."""


class WrongType(UserError, TypeError):
    """A Python caller gave something that is not of the form that a method takes."""

    def __init__(self, expected: str, given: object) -> None:
        super().__init__(f"Expected {expected}; got {reprlib.repr(given)}.")


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not in a table, with the nearest names that are."""
    known = list(known)
    if close := difflib.get_close_matches(name, known, n=2):
        return UserError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(close)}?")
    choices = f" Choose from: {', '.join(known)}." if 0 < len(known) <= 20 else ""
    return UserError(f"Unknown {kind} {name!r}.{choices}")

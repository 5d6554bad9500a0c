"""Bytes to lines of text. Every reader goes through here."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from configs.errors import UserError

LONGEST_LINE = 1_000_000  # characters
_UNDECODED_BYTE = re.compile("[\ud800-\udfff]")


def decode_lines(binary: Any, name: str, encoding: str) -> Iterator[str]:
    """The lines of a binary stream, less their ends. Only LF ends a line: U+0085 and U+2028 occur in real sentences."""
    for number, line in enumerate(_decode(binary, name, encoding), 1):
        if len(line) > LONGEST_LINE:
            raise UserError(f"{name}, line {number}, is longer than the limit of {LONGEST_LINE:,} characters.")
        yield line.removesuffix("\n").removesuffix("\r")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with opened(path) as binary:
        yield from decode_lines(binary, str(path), encoding)


def read_text(path: Path, encoding: str) -> Iterator[str]:
    """A whole file in pieces, with CRLF as LF. Its lines may be of any length."""
    with opened(path) as binary:
        yield from (piece.replace("\r\n", "\n") for piece in _decode(binary, str(path), encoding))


def file_kind(path: Path) -> str:
    """The extension in lower case, looking through .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _decode(binary: Any, name: str, encoding: str) -> Iterator[str]:
    """Lines with their ends. One that is too long comes in pieces."""
    advice = "Name its encoding with data.encoding, or --encoding outside training: cp1252 or utf-16, for example."
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        # Undecodable bytes are let through as surrogates and caught below, where their line is known.
        text = io.TextIOWrapper(binary, codec, errors="surrogateescape", newline="\n")
    except LookupError:
        raise UserError(f"data.encoding: {encoding!r} is not a text encoding.") from None
    number = 1
    while True:
        try:
            line = text.readline(LONGEST_LINE + 1)
        except UnicodeError:
            raise UserError(f"{name} is not {encoding} text. {advice}") from None
        if not line:
            return
        if not line.isascii() and _UNDECODED_BYTE.search(line):
            raise UserError(f"{name}, line {number}, is not {encoding} text. {advice}")
        if "\0" in line and 3 * line.count("\0") > len(line) > 3:  # As bytes, Latin text in UTF-16 is valid UTF-8.
            raise UserError(f"{name}, line {number}, is full of NUL, as UTF-16 is. {advice}")
        if number == 1 and not line.endswith("\n") and "\r" in line.rstrip("\r"):
            raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF line ends.")
        yield line
        number += line.endswith("\n")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as binary:
            yield binary
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None

"""From a file's bytes to lines of text. Every reader goes through here."""

import codecs
import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from configs.errors import UserError

LONGEST_LINE = 1_000_000  # characters
NAME_THE_ENCODING = "Name its encoding with data.encoding, or --encoding outside training: cp1252 or utf-16-le, say."

_CHUNK_BYTES = 65_536
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
_NO_TEXT = (".pdf", ".doc", ".docx", ".epub", ".arrow", ".feather", ".pkl", ".npy", ".npz")
_UNDECODED_BYTE = re.compile("[\ud800-\udfff]")


def file_kind(path: Path) -> str:
    """The extension in lower case, looking through that of a compression: `.tsv` for `A.TSV.gz`."""
    if path.suffix.lower() in _COMPRESSIONS:
        return Path(path.stem).suffix.lower()
    return path.suffix.lower()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The bytes of `path` as a stream, decompressed. Any failure to read them is a UserError that names the file."""
    from xopen import xopen

    if file_kind(path) in _ARCHIVES:
        raise UserError(f"{path} is an archive. Unpack it, and name the files that it holds.")
    if file_kind(path) in _NO_TEXT:
        raise UserError(f"{path} is in a format that cannot be read. Save it as plain text, JSON Lines or Parquet.")
    try:
        with xopen(path.absolute(), "rb", threads=0) as binary:
            yield binary
    except UserError:
        raise
    except Exception as error:  # Each compression and each file format has error classes of its own.
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def decode_lines(binary: Any, name: str, encoding: str, advice: str = NAME_THE_ENCODING) -> Iterator[str]:
    """The lines of a stream, less their ends. Only LF ends a line: U+0085 and U+2028 occur in real sentences.

    Args:
        binary: A buffered stream of bytes.
        name: What messages call the stream.
        encoding: Python's name for the encoding, which applies unless the stream starts with a byte-order mark.
        advice: What to tell the user if the bytes are not in that encoding.
    """
    for first_line, text in _passages(binary, name, encoding, advice):
        lines = text.removesuffix("\n").split("\n")
        if len(lines[0]) > LONGEST_LINE:  # The others began within one chunk, so they are short.
            raise UserError(f"{name}, line {first_line}, is longer than the limit of {LONGEST_LINE:,} characters.")
        if "\r" in text:
            lines = [line.removesuffix("\r") for line in lines]
        yield from lines


def read_lines(path: Path, encoding: str, advice: str = NAME_THE_ENCODING) -> Iterator[str]:
    """The lines of the file at `path`. The other arguments are those of `decode_lines`."""
    with opened(path) as binary:
        yield from decode_lines(binary, str(path), encoding, advice)


def read_text(path: Path, encoding: str) -> Iterator[str]:
    """The file at `path` in consecutive pieces, with CRLF as LF. Its lines may be of any length."""
    with opened(path) as binary:
        for _, text in _passages(binary, str(path), encoding, NAME_THE_ENCODING):
            yield text.replace("\r\n", "\n")


def _passages(binary: Any, name: str, encoding: str, advice: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first. Only a line that is too long comes in pieces."""
    number = 1
    try:
        for text in _whole_lines(_decoded(binary, encoding)):
            if not text.isascii() and (undecoded := _UNDECODED_BYTE.search(text)):
                number += text.count("\n", 0, undecoded.start())
                raise UserError(f"{name}, line {number}, is not {encoding} text. {advice}")
            if "\0" in text:
                _refuse_wide_characters(text, number, name, advice)
            if number == 1 and "\n" not in text and "\r" in text.rstrip("\r"):
                raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF line ends.")
            yield number, text
            number += text.count("\n")
    except UnicodeError:
        raise UserError(f"{name} is not {encoding} text. {advice}") from None


def _decoded(binary: Any, encoding: str) -> Iterator[str]:
    """Undecodable bytes come through as surrogates, to be refused where their line is known."""
    import webencodings

    try:
        "a".encode(encoding)  # Refuses codecs such as base64, too.
    except LookupError:
        raise UserError(f"data.encoding: {encoding!r} is not a text encoding.") from None
    # Python's codec, since the web reads some names otherwise: its latin-1 is cp1252.
    codec = codecs.lookup(encoding)
    chunks = iter(functools.partial(binary.read1, _CHUNK_BYTES), b"")
    # The web has no UTF-32, whose mark starts like UTF-16's. At a terminal, waiting for a mark would hold up a line.
    if codec.name.startswith("utf-32") or binary.isatty():
        return codecs.iterdecode(chunks, encoding, "surrogateescape")
    return webencodings.iter_decode(chunks, webencodings.Encoding(codec.name, codec), "surrogateescape")[0]


def _whole_lines(chunks: Iterator[str]) -> Iterator[str]:
    pending = ""
    for chunk in chunks:
        pending += chunk
        end = pending.rfind("\n") + 1
        if not end and len(pending) > LONGEST_LINE + 1:
            end = len(pending) - 1  # The last character may be the CR of a CRLF.
        if end:
            yield pending[:end]
            pending = pending[end:]
    if pending:
        yield pending


def _refuse_wide_characters(text: str, first_line: int, name: str, advice: str) -> None:
    """As bytes, Latin text in UTF-16 without a byte-order mark is valid UTF-8."""
    for number, line in enumerate(text.split("\n"), first_line):
        if 3 * line.count("\0") > len(line) + 1 > 3:
            raise UserError(f"{name}, line {number}, is full of NUL, as UTF-16 is. {advice}")

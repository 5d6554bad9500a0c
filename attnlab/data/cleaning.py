"""The optional cleaning of `data.clean`. Text gets it once, where it enters: from a file, or from a caller."""

import html
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from html.parser import HTMLParser

import regex

from configs.data import UNICODE_FORMS

# Controls that are not whitespace, and invisible formatting. Persian, Indic scripts and emoji need the two joiners.
_CONTROL = regex.compile(r"[[\p{Cc}\p{Cf}]--[\s\u200c\u200d]]+", regex.VERSION1)
# All but letters, marks, digits and whitespace. An apostrophe inside a word stays.
_SPECIAL = regex.compile(r"(?:(?!(?<=\w)['’]\w)[^\p{L}\p{M}\p{N}\s\u200c\u200d]\p{M}*)+")
_INLINE = {"a", "abbr", "b", "code", "em", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u", "wbr"}


def clean(text: str, steps: Collection[str]) -> str:
    return "".join(clean_pieces([text], steps)) if steps else text


def clean_pieces(pieces: Iterable[str], steps: Collection[str]) -> Iterator[str]:
    """Consecutive pieces of one text, cut at whitespace. The steps have one order, however they are listed."""
    for piece in _without_html(pieces) if "html" in steps else pieces:
        if "control" in steps:
            piece = _CONTROL.sub("", piece)
        for form in set(steps) & set(UNICODE_FORMS):
            piece = unicodedata.normalize(form.upper(), piece)  # type: ignore[arg-type]
        if "special" in steps:
            piece = _spaced(piece)
        yield piece.lower() if "lower" in steps else piece


def _spaced(text: str) -> str:
    """Special characters go. Where they stood between two words, a space keeps those apart."""

    def gap(match: regex.Match[str]) -> str:
        first, last = match.span()
        return " " if text[first - 1 : first].strip() and text[last : last + 1].strip() else ""

    return _SPECIAL.sub(gap, text)


def _without_html(pieces: Iterable[str]) -> Iterator[str]:
    reader = _TextOfHtml()
    for piece in pieces:
        reader.feed(piece)
        yield "".join(reader.texts)
        reader.texts.clear()
    # What is left began like a tag and never closed, as in "x<y". Closing the parser could drop it.
    reader.handle_data(html.unescape(reader.rawdata))
    yield "".join(reader.texts)


class _TextOfHtml(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self._is_code = self._is_in_word = self._is_parted = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._is_code = tag in ("script", "style")
        self._is_parted |= tag not in _INLINE

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        self._is_parted |= tag not in _INLINE

    def handle_data(self, data: str) -> None:
        if data and not self._is_code:
            self.texts.append(" " * (self._is_parted and self._is_in_word and not data[0].isspace()) + data)
            self._is_in_word, self._is_parted = not data[-1].isspace(), False

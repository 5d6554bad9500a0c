"""From token ids to the words that people read."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import regex

from attnlab.data.vocabulary import Vocabulary

Unit = Literal["word", "token"]

# In scripts that have no spaces, a token is the nearest thing to a word.
_SPACED = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_ENDS_IN_LETTER, _GOES_ON = regex.compile(rf"(?V1){_SPACED}\Z"), regex.compile(rf"(?V1){_SPACED}")
_MARK = regex.compile(r"\p{M}")
_VISIBLE = str.maketrans({"\n": "↵", "\t": "⇥", " ": "␣"})
_CONTEXT = 8  # Earlier pieces that are decoded with a token, to see what it adds to them.


class Word(NamedTuple):
    text: str
    tokens: int


def words(vocabulary: Vocabulary, ids: Sequence[int], by: Unit) -> list[Word]:
    """They cover `ids`, in order. By token, each that is only part of a character has that character and a number."""
    found: list[Word] = []
    special = {*vocabulary.special.values(), vocabulary.start, vocabulary.end}
    for is_special, run in itertools.groupby(ids, special.__contains__):
        if is_special:
            found += [Word(name, 1) for name in vocabulary.pieces(run)]
        else:
            pieces = _whole_characters(vocabulary, list(run))
            found += _joined(pieces) if by == "word" else pieces
    shown = [Word((text.strip(" ") or text).translate(_VISIBLE), tokens) for text, tokens in found]
    if by == "word":
        return shown
    return [Word(f"{text}·{n + 1}" if tokens > 1 else text, 1) for text, tokens in shown for n in range(tokens)]


def _whole_characters(vocabulary: Vocabulary, ids: list[int]) -> list[Word]:
    pieces, starts = [], [0]
    for end in range(1, len(ids) + 1):
        first, before = starts[-1], starts[max(0, len(starts) - _CONTEXT)]
        text = vocabulary.decode_after(ids[before:first], ids[first:end])
        if not text.endswith("\N{REPLACEMENT CHARACTER}") or end == len(ids):
            pieces.append(Word(text, end - first))
            starts.append(end)
    return pieces


def _joined(pieces: list[Word]) -> list[Word]:
    joined = pieces[:1]
    for piece in pieces[1:]:
        before = joined[-1].text
        is_inside = _MARK.match(piece.text) or (_ENDS_IN_LETTER.search(before) and _GOES_ON.match(piece.text))
        if is_inside or not before.strip(" "):
            joined[-1] = Word(before + piece.text, joined[-1].tokens + piece.tokens)
        else:
            joined.append(piece)
    return joined

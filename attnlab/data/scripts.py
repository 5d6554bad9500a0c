"""Scripts that put no spaces between words, in which a character has to stand in for a word."""

import re

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_KANA = "\u3040-\u30ff"
_OTHERS = "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer.

HAN = re.compile(f"[{_HAN}]")
UNSPACED = re.compile(f"[{_HAN}{_KANA}{_OTHERS}]")


def spaced_out(text: str) -> str:
    """The text with spaces around each character of such a script."""
    return UNSPACED.sub(r" \g<0> ", text)


def is_unspaced(text: str) -> bool:
    """Whether the text has more characters of such scripts than it has other words.

    Words count, and not their letters, so that long names and addresses do not outweigh the sentences around them.
    """
    rest, characters = UNSPACED.subn(" ", text)
    words = sum(any(map(str.isalpha, word)) for word in rest.split())
    return characters > words

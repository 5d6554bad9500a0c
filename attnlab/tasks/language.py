"""What a metric must know of a text's language: whether it is English, and otherwise where its words end."""

import regex

from attnlab.data.scripts import spaced_out

_WORD = regex.compile(r"\w+")

# Among the commonest words of each language, and no words of the other side.
_ENGLISH = "the of and to that with for on it by are this from be at have has which they he she we you not"
_OTHERS = {
    "Czech": "je se že jsou pro jako",
    "Danish, Norwegian and Swedish": "och og att det som är på ikke inte av af til till ett",
    "Dutch": "het een van voor niet zijn dat op ook naar",
    "Finnish": "ja ei että oli ovat myös",
    "French": "le les des du et est une dans pour sur qui au avec",
    "German": "der das und ist ein eine einem einer mit auf von zu nicht für im den dem",
    "Hungarian": "az és egy hogy nem",
    "Indonesian": "yang dan dengan untuk dari ini itu tidak",
    "Italian": "il di che della gli sono nel",
    "Polish": "się nie na jest że",
    "Portuguese": "um uma não em dos ao",
    "Romanian": "și în cu pe",
    "Spanish": "de la el los las que en un una con por del",
    "Turkish": "bir ve bu için ile",
}
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_OTHER_WORDS = frozenset(" ".join(_OTHERS.values()).split())
_COMMON = 0.2  # Of all words. In English far fewer have accents, even among many foreign names.


def split_words(text: str) -> list[str]:
    """Without case or punctuation. In a script without spaces, each character is one."""
    return _WORD.findall(spaced_out(text.casefold()))


def is_english(text: str) -> bool:
    """True unless more of its words speak for another language than for English.

    Function words decide, so names, loan words and accents do not. Letters outside ASCII count only where they are
    common, as in another alphabet or in a language whose function words are not listed.
    """
    words = split_words(text)
    for_english = sum(word in _ENGLISH_WORDS for word in words)
    against = sum(word in _OTHER_WORDS for word in words)
    not_ascii = sum(not word.isascii() for word in words)
    if not_ascii > _COMMON * len(words):
        against += not_ascii
    return for_english >= against

"""Training each kind of tokeniser. The same text always gives the same one."""

import collections
import json
from collections.abc import Callable, Iterable
from typing import Literal

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
# The start and end token of tokenisers that split at whitespace. No word can be mistaken for it.
LINE_END = "\n"

Form = Literal["sentences", "documents", "running text"]

_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
# Words, numbers and runs of punctuation, each with its leading space. Marks count as letters, as Hindi and Thai need.
_PIECES = r" ?[\p{L}\p{M}_]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}_]+|\s+(?!\S)|\s+"
_LETTERS = r"[\p{L}\p{M}\p{N}_&&\P{Han}]+"
# "don't" and "3.14" are words. So is each Chinese character, and each mark of punctuation.
_WORDS = rf"{UNKNOWN}|{_LETTERS}(?:(?:['’]|(?<=\d)[.,](?=\d)){_LETTERS})*|\S\p{{M}}*"


def byte_bpe(texts: Iterable[str], size: int, form: Form) -> Tokenizer:
    """BPE (Sennrich et al., 2016) over bytes (Radford et al., 2019)."""
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_PIECES), "isolated"), as_bytes])
    _keep_spaces(tokenizer, form, decoders.ByteLevel())
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[START, END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def bpe(texts: Iterable[str], size: int, form: Form) -> Tokenizer:
    """BPE over the commonest characters. Any other is spelt in bytes."""
    texts, room = list(texts), size - 2 - len(_BYTES)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_PIECES), "isolated")
    _keep_spaces(tokenizer, form, decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()]))
    alphabet = _commonest([*texts, " " * len(texts)], room)
    trainer = trainers.BpeTrainer(
        vocab_size=room, initial_alphabet=alphabet, limit_alphabet=len(alphabet), show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return _with_bytes(tokenizer, _learnt(tokenizer), json.loads(tokenizer.to_str())["model"]["merges"])


def characters(texts: Iterable[str], size: int, form: Form) -> Tokenizer:
    """A token for each of the commonest characters. Any other is spelt in bytes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return _with_bytes(tokenizer, _commonest(texts, size - 2 - len(_BYTES)), [])


def whitespace(texts: Iterable[str], size: int, form: Form, words: str = r"\S+") -> Tokenizer:
    """The commonest of whatever stands between spaces. Any other is <unk>, as is a literal <unk>."""
    tokenizer = _splitting(models.WordLevel(), words, form)
    tokenizer.train_from_iterator(texts, trainers.WordLevelTrainer(vocab_size=size, show_progress=False))
    return _with_unknown(tokenizer, models.WordLevel, size)


def word(texts: Iterable[str], size: int, form: Form) -> Tokenizer:
    """The same, with punctuation split off."""
    return whitespace(texts, size, form, _WORDS)


def wordpiece(texts: Iterable[str], size: int, form: Form) -> Tokenizer:
    """Words, each split into the longest known pieces (Wu et al., 2016). One with an unknown character is <unk>."""
    texts, tokenizer = list(texts), _splitting(models.WordPiece(), _WORDS, form)
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    alphabet = _commonest(texts, size // 3)
    # Left to itself, the trainer numbers these in a random order, and breaks ties between merges by those numbers.
    inner = [f"##{each}" for each in alphabet if tokenizer.pre_tokenizer.pre_tokenize_str(f"1{each}1")[1:] == []]
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        special_tokens=[LINE_END, UNKNOWN, *inner],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return _with_unknown(tokenizer, models.WordPiece, size)


TRAINERS: dict[str, Callable[[Iterable[str], int, Form], Tokenizer]] = {
    # Under these three, any text decodes to itself, seen or not.
    "byte_bpe": byte_bpe,
    "bpe": bpe,
    "char": characters,
    "wordpiece": wordpiece,
    "word": word,
    "whitespace": whitespace,
}


def _keep_spaces(tokenizer: Tokenizer, form: Form, decoder: decoders.Decoder) -> None:
    tokenizer.decoder = decoder
    if form == "sentences":
        # With a space in front, a sentence's first word is the same token as anywhere else.
        tokenizer.normalizer = normalizers.Prepend(" ")
        tokenizer.decoder = decoders.Sequence([decoder, decoders.Strip(" ", left=1)])


def _splitting(model: models.Model, words: str, form: Form) -> Tokenizer:
    """Keeps only words and, in running text, line ends."""
    tokenizer = Tokenizer(model)
    pattern = rf"\n|{words}" if form == "running text" else words
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    return tokenizer


def _with_bytes(tokenizer: Tokenizer, tokens: list[str], merges: list[list[str]]) -> Tokenizer:
    ids = _numbered([START, END, *_BYTES, *tokens])
    tokenizer.model = models.BPE(ids, [(left, right) for left, right in merges], byte_fallback=True)
    tokenizer.add_special_tokens([START, END])
    return tokenizer


def _with_unknown(trained: Tokenizer, kind: type, size: int) -> Tokenizer:
    tokenizer = Tokenizer(kind(_numbered([LINE_END, UNKNOWN, *_learnt(trained)], size), unk_token=UNKNOWN))
    tokenizer.pre_tokenizer, tokenizer.decoder = trained.pre_tokenizer, trained.decoder
    tokenizer.add_special_tokens([LINE_END])
    return tokenizer


def _commonest(texts: Iterable[str], count: int) -> list[str]:
    counts: collections.Counter[str] = collections.Counter()
    for text in texts:
        counts.update(text)
    return sorted(character for character, _ in counts.most_common(count))


def _learnt(tokenizer: Tokenizer) -> list[str]:
    ids = tokenizer.get_vocab()
    return sorted(ids, key=ids.__getitem__)


def _numbered(tokens: list[str], most: int | None = None) -> dict[str, int]:
    return {token: id for id, token in enumerate(list(dict.fromkeys(tokens))[:most])}

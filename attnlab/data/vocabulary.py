"""A tokeniser and its special ids."""

import collections
import functools
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from configs.errors import UserError

START, END = "<s>", "</s>"
_START_NAMES = (START, "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>")
_END_NAMES = (END, "[SEP]", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>")
# Words, numbers and runs of punctuation, each with its leading space. Marks count as letters, as Hindi and Thai need.
_PIECES = r" ?[\p{L}\p{M}_]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}_]+|\s+(?!\S)|\s+"


class Vocabulary:
    """There is no padding id: padding is segment 0. The start and end ids may be equal."""

    def __init__(self, tokenizer: Tokenizer, start: int, end: int) -> None:
        # A literal "</s>" in a sentence stays text. tokenizer.json does not store this switch.
        tokenizer.encode_special_tokens = True
        self.tokenizer, self.start, self.end = tokenizer, start, end
        self.size = max(tokenizer.get_vocab().values()) + 1

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.start} {self.end} {self.to_json()}".encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @classmethod
    def adopt(cls, path: Path) -> "Vocabulary":
        """Any tokenizer.json. Its special tokens are found by their usual names; a missing end token is added."""
        tokenizer = read_tokenizer(path)
        # Each of these would change sentences silently, or differently on every pass.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if isinstance(tokenizer.model, models.BPE):
            tokenizer.model.dropout = None
        special = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        if not special.keys() & _END_NAMES:
            tokenizer.add_special_tokens([END])
            special[END] = tokenizer.get_vocab()[END]
        end = next(special[name] for name in _END_NAMES if name in special)
        return cls(tokenizer, next((special[name] for name in _START_NAMES if name in special), end), end)

    def encode(self, texts: Sequence[str], end: bool = True) -> list[list[int]]:
        """The ids of each text, then the end id unless `end` is false."""
        try:
            encodings = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"The tokeniser cannot encode this text: {error}") from None
        return [[*encoding.ids, self.end] if end else encoding.ids for encoding in encodings]

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        # Other special tokens, such as <unk>, stand for text and stay visible.
        kept = [[id for id in ids if id not in (self.start, self.end)] for ids in sequences]
        return self.tokenizer.decode_batch(kept, skip_special_tokens=False)

    def to_json(self) -> str:
        return self.tokenizer.to_str(pretty=True)


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{path} is not a tokenizer.json: {error}") from None


def byte_bpe(texts: Iterable[str], size: int, sentences: bool) -> Tokenizer:
    """Byte-level BPE."""
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_PIECES), "isolated"), as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    if sentences:
        # With a space in front, a sentence's first word is the same token as anywhere else.
        tokenizer.normalizer = normalizers.Prepend(" ")
        tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[START, END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def characters(texts: Iterable[str], size: int, sentences: bool) -> Tokenizer:
    """A token for each of the commonest characters. Any other is spelt in bytes."""
    counts: collections.Counter[str] = collections.Counter()
    for text in texts:
        counts.update(text)
    fixed = [START, END, *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens = fixed + sorted(character for character, _ in counts.most_common(size - len(fixed)))
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, [], byte_fallback=True))
    tokenizer.add_special_tokens([START, END])
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


# Under each of these, any text decodes to itself, seen or not.
TRAINERS = {"byte_bpe": byte_bpe, "char": characters}

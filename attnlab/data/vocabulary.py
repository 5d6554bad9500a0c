"""A tokeniser and its special ids."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from tokenizers import Encoding, Tokenizer, models

from attnlab.data.added_tokens import with_added_tokens
from attnlab.data.tokenizer_training import END, LINE_END, START
from configs.errors import UserError

_START_NAMES = (START, "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>")
_END_NAMES = (END, "[SEP]", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", LINE_END)
# A byte-level vocabulary writes printable Latin-1 as itself, and the other bytes as the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_TO_BYTES = dict(enumerate((byte for byte in range(256) if byte not in _PRINTABLE), 0x100))


class Vocabulary:
    """There is no padding id: padding is segment 0. The start and end ids may be equal."""

    def __init__(self, tokenizer: Tokenizer, start: int, end: int, size: int = 0) -> None:
        # A literal "</s>" in a sentence stays text. tokenizer.json does not store this switch.
        tokenizer.encode_special_tokens = True
        self.tokenizer, self.start, self.end = tokenizer, start, end
        self.size = max(size, max(tokenizer.get_vocab().values()) + 1)  # Some imported tables have spare rows.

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
        added = tokenizer.get_added_tokens_decoder()
        special = {token.content: id for id, token in added.items() if token.special}
        if not special.keys() & _END_NAMES:
            # An end token that is read in text, as an imported model's is, is not marked as special.
            special = {token.content: id for id, token in added.items()}
        if not special.keys() & _END_NAMES:
            tokenizer.add_special_tokens([END])
            special[END] = tokenizer.get_vocab()[END]
        end = next(special[name] for name in _END_NAMES if name in special)
        return cls(tokenizer, next((special[name] for name in _START_NAMES if name in special), end), end)

    @classmethod
    def of_classes(cls, names: Sequence[str]) -> "Vocabulary":
        """For a run that reads no text, and predicts one of these names."""
        return cls(Tokenizer(models.WordLevel({name: id for id, name in enumerate(names)})), 0, 0)

    def extended(self, words: Sequence[str] = (), special: Sequence[str] = ()) -> "Vocabulary":
        """With more tokens. Each of `words` is read as one token, even if it was special. `special` ones are not."""
        if not words and not special:
            return self
        tokenizer = with_added_tokens(self.tokenizer, words)
        known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
        tokenizer.add_special_tokens([token for token in special if token not in known])
        return Vocabulary(tokenizer, self.start, self.end, self.size)

    @functools.cached_property
    def special(self) -> dict[str, int]:
        return {token.content: id for id, token in self.tokenizer.get_added_tokens_decoder().items() if token.special}

    def encode(self, texts: Sequence[str], end: bool = True) -> list[list[int]]:
        """The ids of each text, then the end id unless `end` is false."""
        return [[*each.ids, self.end] if end else each.ids for each in self.encodings(texts, offsets=False)]

    def encodings(self, texts: Sequence[str], offsets: bool = True) -> list[Encoding]:
        encode = self.tokenizer.encode_batch if offsets else self.tokenizer.encode_batch_fast
        try:
            return encode(list(texts), add_special_tokens=False)
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"The tokeniser cannot encode this text: {error}") from None

    def decode(self, sequences: Iterable[Sequence[int]]) -> list[str]:
        # Other special tokens, such as <unk>, stand for text and stay visible.
        kept = [[id for id in ids if id not in (self.start, self.end)] for ids in sequences]
        return self.tokenizer.decode_batch(kept, skip_special_tokens=False)

    def decode_after(self, before: Sequence[int], ids: Sequence[int]) -> str:
        """The text that `ids` add. Alone, some tokenisers would drop its leading space."""
        start, whole = self.decode([before, [*before, *ids]])
        return whole[len(os.path.commonprefix([whole, start])) :]  # noqa: RUF071

    def pieces(self, ids: Iterable[int]) -> list[str]:
        r"""Each token as people would read it. A part of a character is shown in bytes, as in \xe4\xbd."""
        special, tokens = self.tokenizer.get_added_tokens_decoder(), self.tokenizer.id_to_token
        return [
            (tokens(id) or "").translate(_TO_BYTES).encode("latin-1", "replace").decode(errors="backslashreplace")
            if self._is_byte_level and id not in special
            else tokens(id) or ""
            for id in ids
        ]

    @functools.cached_property
    def ends_lines(self) -> bool:
        """Whether a line break is the end token, as it is for word-level tokenisers of running text."""
        return self.tokenizer.id_to_token(self.end) == LINE_END and self.encode([LINE_END], end=False) == [[self.end]]

    @functools.cached_property
    def unknown(self) -> int | None:
        """The id that stands for any text that has no other, if there is one."""
        model = self._description["model"]
        return self.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    @functools.cached_property
    def _is_byte_level(self) -> bool:
        return '"ByteLevel"' in json.dumps(self._description["pre_tokenizer"])

    @property
    def _description(self) -> dict:
        return json.loads(self.tokenizer.to_str())

    def to_json(self) -> str:
        return self.tokenizer.to_str(pretty=True)


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{path} is not a tokenizer.json: {error}") from None
    # Each of these would change sentences silently, or differently on every pass.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(tokenizer.model, models.BPE):
        tokenizer.model.dropout = None
    return tokenizer

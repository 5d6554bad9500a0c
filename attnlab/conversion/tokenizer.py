"""A checkpoint's tokeniser, as `transformers` builds it. tokenizer.json is only one of the files that it reads."""

from collections.abc import Collection, Iterator
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from attnlab.conversion.checkpoint import Checkpoint
from attnlab.data.added_tokens import with_special_tokens_read
from attnlab.data.vocabulary import Vocabulary, read_tokenizer
from configs.errors import UserError

# The special tokens that each class has unless its files name others.
_USUAL_TOKENS: dict[str, dict[str, Any]] = {
    "BertTokenizer": {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")},
    "GPT2Tokenizer": {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"},
    "T5Tokenizer": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class TokenizerFiles:
    """Reads the tokeniser of `source`.

    Args:
        source: The checkpoint.
        usual_class: The class that `transformers` takes for this architecture, unless the files name another.
        rows: Of the model's token table.
    """

    def __init__(self, source: Checkpoint, usual_class: str, rows: int) -> None:
        self._source = source
        self._rows = rows
        given = source.optional_json("tokenizer_config.json")
        if "added_tokens_decoder" not in given:
            given |= source.optional_json("special_tokens_map.json")
        named_class = given.get("tokenizer_class") or source.settings.get("tokenizer_class") or usual_class
        self._class = named_class.removesuffix("Fast")
        self._given = _USUAL_TOKENS.get(self._class, {}) | given
        source.require(given, auto_map=None)

        self._tokenizer = self._read()
        self._apply_class()
        self._add_listed_tokens()
        self._add_named_tokens()
        if self._class == "BertTokenizer":
            self._frame_as_bert()
        elif not source.has("tokenizer.json"):
            self._frame_as_flagged()

    def frame(self) -> list[int]:
        """The ids that it puts around every text."""
        return self._tokenizer.encode("").ids

    def require_frame(self, *supported: list[int]) -> None:
        """Refuses a tokeniser that puts other ids around a text than the task will."""
        if self.frame() not in supported:
            raise UserError(
                f"The tokeniser of {self._source.name} adds the ids {self.frame()} to every text. "
                f"Only {' or '.join(map(str, supported))} is supported."
            )

    def vocabulary(self, start: int, end: int, unread: Collection[str] = ()) -> Vocabulary:
        """With these start and end ids. A special token in a text is one token, unless it is among `unread`."""
        tokenizer = self._tokenizer
        if not self._given.get("split_special_tokens"):
            added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
            tokenizer = with_special_tokens_read(tokenizer, added.difference(unread))
        vocabulary = Vocabulary(tokenizer, start, end, self._rows)
        if vocabulary.size > self._rows or not all(isinstance(id, int) and id < self._rows for id in (start, end)):
            raise UserError(
                f"The tokeniser or the special ids of {self._source.name} go past its {self._rows:,} embeddings."
            )
        return vocabulary

    def _read(self) -> Tokenizer:
        source = self._source
        if source.has("tokenizer.json"):
            return read_tokenizer(source.folder / "tokenizer.json")
        try:
            if self._class == "BertTokenizer" and source.has("vocab.txt"):
                unknown = _content(self._given["unk_token"])
                return Tokenizer(models.WordPiece.from_file(str(source.folder / "vocab.txt"), unk_token=unknown))
            if self._class == "GPT2Tokenizer" and source.has("vocab.json") and source.has("merges.txt"):
                files = str(source.folder / "vocab.json"), str(source.folder / "merges.txt")
                return Tokenizer(models.BPE.from_file(*files))
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"The vocabulary of {source.name} cannot be read: {error}") from None
        raise UserError(f"{source.name} has no tokenizer.json. A tokeniser's save_pretrained writes one.")

    def _apply_class(self) -> None:
        """These classes take their vocabulary from tokenizer.json, and the rest from tokenizer_config.json."""
        tokenizer = self._tokenizer
        given = self._given
        if self._class == "BertTokenizer" and isinstance(tokenizer.model, models.WordPiece):
            tokenizer.normalizer = normalizers.BertNormalizer(
                handle_chinese_chars=given.get("tokenize_chinese_chars", True),
                strip_accents=given.get("strip_accents"),
                lowercase=given.get("do_lower_case", True),
            )
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
            tokenizer.decoder = decoders.WordPiece()
        elif self._class == "GPT2Tokenizer" and isinstance(tokenizer.model, models.BPE):
            tokenizer.normalizer = None
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(given.get("add_prefix_space")))
            tokenizer.decoder = decoders.ByteLevel()
        elif self._class == "T5Tokenizer" and isinstance(tokenizer.model, models.Unigram):
            steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)

    def _add_listed_tokens(self) -> None:
        """Those that a file gives an id, and that tokenizer.json may lack."""
        if "added_tokens_decoder" in self._given:
            listed = {int(id): _added_token(token) for id, token in self._given["added_tokens_decoder"].items()}
        else:
            known = {token.content for token in self._tokenizer.get_added_tokens_decoder().values()}
            named = set(map(_content, self._named_tokens()))
            listed = {
                id: AddedToken(text, special=text in named, normalized=text not in named)
                for text, id in self._source.optional_json("added_tokens.json").items()
                if text not in known
            }
        for id, token in sorted(listed.items()):
            if id >= self._rows:
                continue  # The model cannot read it. Padding is often added so.
            self._tokenizer.add_tokens([token])
            if self._tokenizer.token_to_id(token.content) != id:
                raise UserError(f"The files of {self._source.name} disagree on the id of the token {token.content!r}.")

    def _add_named_tokens(self) -> None:
        """Those that a file calls special. One that is new takes the next row of the table, if there is one."""
        tokenizer = self._tokenizer
        for token in self._named_tokens():
            id = tokenizer.token_to_id(_content(token))
            has_row = id is not None or tokenizer.get_vocab_size() < self._rows
            if has_row and id not in tokenizer.get_added_tokens_decoder():
                tokenizer.add_special_tokens([_added_token(token) if isinstance(token, dict) else token])

    def _named_tokens(self) -> Iterator[Any]:
        """Each as a text, or as a dictionary with its text and flags."""
        for name, value in self._given.items():
            if name.endswith("_token") and isinstance(value, str | dict):
                yield value
        for name in ("additional_special_tokens", "extra_special_tokens"):
            more = self._given.get(name) or []
            yield from more.values() if isinstance(more, dict) else more

    def _frame_as_bert(self) -> None:
        first = _content(self._given["cls_token"])
        last = _content(self._given["sep_token"])
        first_id = self._tokenizer.token_to_id(first)
        last_id = self._tokenizer.token_to_id(last)
        if first_id is not None and last_id is not None:
            self._tokenizer.post_processor = processors.BertProcessing((last, last_id), (first, first_id))

    def _frame_as_flagged(self) -> None:
        """`transformers` reads add_bos_token and add_eos_token only where there is no tokenizer.json."""
        before = [_content(self._given["bos_token"])] if self._given.get("add_bos_token") else []
        after = [_content(self._given["eos_token"])] if self._given.get("add_eos_token") else []
        ids = [(token, self._tokenizer.token_to_id(token)) for token in {*before, *after}]
        self._tokenizer.post_processor = processors.TemplateProcessing([*before, "$A", *after], special_tokens=ids)


def _content(token: Any) -> str:
    return token["content"] if isinstance(token, dict) else token


def _added_token(token: dict[str, Any]) -> AddedToken:
    return AddedToken(token["content"], **{flag: token[flag] for flag in _FLAGS if flag in token})

"""Making a text one token of a tokeniser, wherever the text occurs."""

import json
import re
from collections.abc import Collection, Sequence

from tokenizers import AddedToken, Regex, Tokenizer, normalizers

from attnlab.data.scripts import UNSPACED
from configs.errors import UserError


def with_added_tokens(original: Tokenizer, texts: Sequence[str]) -> Tokenizer:
    """A copy of `original` that reads each of `texts` as one token. One that is already a token keeps its id."""
    tokenizer = with_special_tokens_read(original, texts)
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    new = [text for text in texts if text not in known]
    for text in new:
        if tokenizer.normalizer and not tokenizer.normalizer.normalize_str(text).strip():
            raise UserError(f"data.added_tokens: the tokeniser removes {text!r} from every text. Leave it out.")
    if new and _prepends_space(tokenizer):
        tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, *map(_undo_prepending, new)])
    tokenizer.add_tokens([AddedToken(text, single_word=_is_spaced_word(text)) for text in new])
    return tokenizer


def with_special_tokens_read(original: Tokenizer, tokens: Collection[str]) -> Tokenizer:
    """A copy of `original` in which these `tokens` are not special, because a Vocabulary reads those as plain text."""
    description = json.loads(original.to_str())
    for token in description["added_tokens"]:
        if token["content"] in tokens:
            token["special"] = False
    return Tokenizer.from_str(json.dumps(description))


def _is_spaced_word(text: str) -> bool:
    """Such a token must not be found inside a longer word. Chinese has no spaces to show where a word ends."""
    return text.isalnum() and not UNSPACED.search(text)


def _prepends_space(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.normalizer) and tokenizer.normalizer.normalize_str("a.b") == " a.b"


def _undo_prepending(text: str) -> normalizers.Normalizer:
    """The library normalises an added token too, and would then find it only behind a space."""
    return normalizers.Replace(Regex(rf"\A (?={re.escape(text)}\z)"), "")

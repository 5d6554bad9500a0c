"""BPE dropout (Provilkov et al., 2020), on all words at once. That of `tokenizers` cannot be seeded."""

import json
import zlib
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from configs.errors import UserError


class BpeDropout:
    def __init__(self, vocabulary: Vocabulary, rate: float) -> None:
        description = json.loads(vocabulary.to_json())
        model = description["model"]
        if not model.get("merges"):
            raise UserError("data.bpe_dropout needs a tokeniser with merges: byte_bpe, bpe or a BPE tokenizer.json.")
        ids, prefix = model["vocab"], model["continuing_subword_prefix"] or ""
        merges = [(ids[left], ids[right], ids[left + right.removeprefix(prefix)]) for left, right in model["merges"]]
        left, right, self._merged = np.array(merges).T
        self._pairs, self._ranks = np.unique(left * vocabulary.size + right, return_index=True)
        unmerged = description | {"model": model | {"merges": [], "ignore_merges": False}}
        self._letters = Vocabulary(Tokenizer.from_str(json.dumps(unmerged)), vocabulary.start, vocabulary.end)
        self._size, self._rate = vocabulary.size, rate

    def segmentations(self, texts: Sequence[str], count: int) -> list[TokenArray]:
        """So many ways to split the texts, each text with its end token. The same texts give the same ways."""
        encodings = self._letters.encodings(texts)
        letters = TokenArray.of([[*each.ids, self._letters.end] for each in encodings], np.int64)
        words = np.fromiter((word for each in encodings for word in (*each.word_ids, -1)), np.int32)
        begins_word = np.diff(words, prepend=-1) != 0
        begins_word[letters.starts] = True
        word_numbers = begins_word.cumsum()
        random, found = np.random.default_rng(zlib.crc32("".join(texts).encode())), []
        for _ in range(count):
            tokens, kept = self._merge(letters.tokens, word_numbers, random)
            found.append(TokenArray(tokens[kept], np.add.reduceat(kept, letters.starts, dtype=np.int32)))
        return found

    def _merge(self, letters: np.ndarray, words: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """In each round, a word drops each merge that it could make, and makes the first of the rest or is done."""
        tokens, kept, places, never = letters.copy(), np.ones(len(letters), bool), np.arange(len(letters)), 2**30
        while len(places):
            pairs = tokens[places] * self._size + np.roll(tokens[places], -1)
            found = np.searchsorted(self._pairs, pairs).clip(max=len(self._pairs) - 1)
            is_last = np.diff(words[places], append=0) != 0
            is_open = (self._pairs[found] == pairs) & ~is_last & (random.random(len(places)) >= self._rate)
            ranks, lengths = np.where(is_open, self._ranks[found], never), np.diff(np.flatnonzero(is_last), prepend=-1)
            # One minimum finds the lowest rank and, among equals, the leftmost.
            best = np.minimum.reduceat(ranks << 32 | np.arange(len(places)), lengths.cumsum() - lengths)
            goes_on = best >> 32 != never
            rank, at = np.divmod(best[goes_on], 2**32)
            tokens[places[at]], kept[places[at + 1]] = self._merged[rank], False
            places = places[np.repeat(goes_on, lengths) & kept[places]]
        return tokens, kept

"""BERT's pre-training examples (Devlin et al., 2019), made afresh for every batch."""

from typing import Any, NamedTuple, cast

import numpy as np

from attnlab.data.batches import WindowBatches
from attnlab.data.token_arrays import TokenArray
from attnlab.data.vocabulary import Vocabulary
from configs.data import MaskedTextConfig
from model.sequences import Sequences

MASK = "[MASK]"
SCORING_RATE = 0.15  # BERT's. Every run is scored at this rate, whichever it trains at.


class Masked(NamedTuple):
    text: Sequences
    is_second_BT: Any
    at_BM: Any  # The slots to predict,
    labels_BM: Any  # their tokens,
    real_BM: Any  # and which of these are no padding.
    is_random_B: Any  # Whether the second part was taken from elsewhere.
    has_parts_B: Any


def mask_id(vocabulary: Vocabulary) -> int:
    """The id of [MASK], which is not among the special tokens if data.added_tokens names it."""
    return cast(int, vocabulary.tokenizer.token_to_id(MASK))


def room(data: MaskedTextConfig) -> int:
    """The tokens of text in a window."""
    return data.max_length - 2 - data.next_sentence


def masked(
    tokens: np.ndarray,
    firsts_B: np.ndarray,
    counts_B: np.ndarray,
    data: MaskedTextConfig,
    vocabulary: Vocabulary,
    random: np.random.Generator,
) -> Masked:
    """Rows of `start A end`, or `start A end B end`, with so many of `tokens` from each of `firsts`."""
    rows, slot = len(firsts_B), np.arange(data.max_length, dtype=np.int32)
    has_parts_B = data.next_sentence & (counts_B > 1)
    middle_B1 = 1 + np.where(has_parts_B, random.integers(1, np.maximum(counts_B, 2)), counts_B)[:, None]
    last_B1, is_random_B = (1 + counts_B + has_parts_B)[:, None], has_parts_B & (random.random(rows) < 0.5)
    is_second_BT, real_BT = (slot > middle_B1) & (slot <= last_B1), slot <= last_B1
    elsewhere_B = is_random_B * random.integers(len(tokens), size=rows)
    at_BT = firsts_B[:, None] + slot - 1 + is_second_BT * (elsewhere_B[:, None] - 1)
    ids_BT = np.where(
        (slot == middle_B1) | (slot == last_B1), vocabulary.end, tokens[at_BT % len(tokens)].astype(np.int32)
    )
    ids_BT[:, 0] = vocabulary.start

    # Of the chosen tokens, 80% are masked, 10% become any token, and 10% stay.
    is_word_BT = real_BT & (ids_BT != vocabulary.start) & (ids_BT != vocabulary.end)
    most, words_B1 = max(1, round(data.mask_rate * room(data))), is_word_BT.sum(axis=1, keepdims=True)
    at_BM = np.argsort(random.random(ids_BT.shape) + ~is_word_BT, axis=1)[:, :most].astype(np.int32)
    real_BM = np.arange(most) < np.clip(np.round(data.mask_rate * words_B1), 1, words_B1)
    labels_BM, fate_BM = np.take_along_axis(ids_BT, at_BM, axis=1), random.random(at_BM.shape)
    put_BM = np.where(fate_BM < 0.8, mask_id(vocabulary), random.integers(vocabulary.size, size=at_BM.shape))
    np.put_along_axis(ids_BT, at_BM, np.where(real_BM & (fate_BM < 0.9), put_BM, labels_BM), axis=1)
    text = Sequences(ids_BT * real_BT, slot * real_BT, real_BT.astype(np.int32))
    return Masked(text, is_second_BT, at_BM, labels_BM, real_BM, is_random_B, has_parts_B)


class MaskedBatches(WindowBatches):
    def __init__(
        self, text: TokenArray, data: MaskedTextConfig, vocabulary: Vocabulary, tokens: int, seed: int
    ) -> None:
        self._data, self._vocabulary, rows = data, vocabulary, max(1, tokens // data.max_length)
        super().__init__(text, vocabulary.start, room(data), rows * room(data), seed)
        self.shapes = [(rows, data.max_length)]

    def rows(self, step: int, share: slice) -> Any:
        firsts_B, random = self._firsts(step), np.random.default_rng([self._seed, 2, step])
        counts_B = np.full(len(firsts_B), self._length)
        text, *rest = masked(self._documents.tokens, firsts_B, counts_B, self._data, self._vocabulary, random)
        return Masked(Sequences(*(x[share] for x in text)), *(x[share] for x in rest))

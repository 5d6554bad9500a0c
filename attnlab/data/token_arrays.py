"""Many token sequences in one flat array, which may be a file mapped into memory."""

import itertools
from collections.abc import Sequence

import numpy as np


class TokenArray:
    def __init__(self, tokens: np.ndarray, lengths: np.ndarray) -> None:
        self.tokens, self.lengths = tokens, lengths
        self.starts = np.cumsum(lengths, dtype=np.int64) - lengths

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], dtype: np.typing.DTypeLike = np.int32) -> "TokenArray":
        tokens = np.fromiter(itertools.chain.from_iterable(sequences), dtype)
        return cls(tokens, np.fromiter(map(len, sequences), np.int32))

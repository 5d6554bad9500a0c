"""Many token sequences in one flat array, which may be a file mapped into memory.

A token is an id, or an array: a few frames of audio, a row of pixels, or an id with its labels.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np


class TokenArray:
    def __init__(self, tokens: np.ndarray, lengths: np.ndarray, starts: np.ndarray | None = None) -> None:
        self.tokens, self.lengths = tokens, lengths
        self.starts = np.cumsum(lengths, dtype=np.int64) - lengths if starts is None else starts

    def __getitem__(self, index: int) -> np.ndarray:
        return self.tokens[self.starts[index] : self.starts[index] + self.lengths[index]]

    def take(self, indices: np.ndarray) -> "TokenArray":
        """These sequences, without copying their tokens."""
        return TokenArray(self.tokens, self.lengths[indices], self.starts[indices])

    def blank(self, *shape: int) -> np.ndarray:
        """Zeros, in place of so many tokens. Plain ids become int32."""
        return np.zeros((*shape, *self.tokens.shape[1:]), np.int32 if self.tokens.ndim == 1 else self.tokens.dtype)

    @classmethod
    def joined(cls, arrays: Sequence[Any], dtype: np.dtype | None = None) -> "TokenArray":
        return cls(np.concatenate(arrays, dtype=dtype, casting="unsafe"), np.fromiter(map(len, arrays), np.int32))

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], dtype: np.typing.DTypeLike = np.int32) -> "TokenArray":
        tokens = np.fromiter(itertools.chain.from_iterable(sequences), dtype)
        return cls(tokens, np.fromiter(map(len, sequences), np.int32))

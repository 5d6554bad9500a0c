"""Sorted batches in few shapes, since each shape is compiled anew."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from model.sequences import Sequences


class Bucketed(NamedTuple):
    indices: np.ndarray  # Of the inputs in the batch's first rows. The other rows are padding.
    batch: Sequences


def buckets(lengths: np.ndarray, shortest: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each power of two from `shortest` that is needed, with the indices of the lengths it holds, shortest first."""
    order = np.argsort(lengths, kind="stable")
    slots = 2 ** np.ceil(np.log2(np.maximum(lengths[order], shortest))).astype(np.int64)
    return ((each, order[slots == each]) for each in np.unique(slots).tolist())


def rows_per_batch(rows: int, slots: int, batch_tokens: int) -> int:
    """A full batch, or for few rows the next of 1, 4, 16, ..., so that one sentence does not pay for a full batch."""
    return min(max(1, batch_tokens // slots), 4 ** (((rows - 1).bit_length() + 1) // 2))


def sorted_batches(inputs: Sequence[Sequence[int]], batch_tokens: int) -> Iterator[Bucketed]:
    """One input a row. All batches of a bucket have one shape."""
    lengths = np.fromiter(map(len, inputs), np.int64)
    for slots, members in buckets(lengths, shortest=32):
        rows = rows_per_batch(len(members), slots, batch_tokens)
        for first in range(0, len(members), rows):
            indices = members[first : first + rows]
            tokens, segments = np.zeros((2, rows, slots), np.int32)
            for row, index in enumerate(indices):
                tokens[row, : lengths[index]], segments[row, : lengths[index]] = inputs[index], 1
            yield Bucketed(indices, Sequences(tokens, segments * np.arange(slots, dtype=np.int32), segments))

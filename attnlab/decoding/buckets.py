"""Sorted batches in few shapes, since each shape is compiled anew."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from model.sequences import Sequences

_SHORTEST_BUCKET = 32


class Bucketed(NamedTuple):
    indices: np.ndarray  # Of the inputs in the batch's first rows. The other rows are padding.
    batch: Sequences


def sorted_batches(inputs: Sequence[Sequence[int]], batch_tokens: int) -> Iterator[Bucketed]:
    """One input a row. Rows are 32, 64, 128, ... slots long, and all batches with one row length have one shape."""
    lengths = np.fromiter(map(len, inputs), np.int64)
    order = np.argsort(lengths, kind="stable")
    buckets = 2 ** np.ceil(np.log2(np.maximum(lengths[order], _SHORTEST_BUCKET))).astype(np.int64)
    for slots in np.unique(buckets).tolist():
        members = order[buckets == slots]
        # A few inputs get 1, 4, 16, ... rows, so that one sentence does not pay for a full batch.
        rows = min(max(1, batch_tokens // slots), 4 ** (((len(members) - 1).bit_length() + 1) // 2))
        for first in range(0, len(members), rows):
            indices = members[first : first + rows]
            tokens, segments = np.zeros((2, rows, slots), np.int32)
            for row, index in enumerate(indices):
                tokens[row, : lengths[index]], segments[row, : lengths[index]] = inputs[index], 1
            yield Bucketed(indices, Sequences(tokens, segments * np.arange(slots, dtype=np.int32), segments))

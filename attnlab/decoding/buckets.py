"""Sorted batches in few shapes, since each shape is compiled anew."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from model.sequences import Sequences

SHORTEST_BUCKET = 32


def sorted_batches(
    lengths: Sequence[int], batch_tokens: int, queued: int = 1, most: int | None = None, least: int = SHORTEST_BUCKET
) -> Iterator[tuple[np.ndarray, int, int]]:
    """For each batch: the indices of its inputs, longest first, its rows, and its slots, which are 32, 64, 128, ...

    All batches of a bucket have one shape, so the last may have more rows than inputs. A bucket that overflows one
    batch comes `queued` batches at a time. Inputs longer than `most` share the bucket of that size.
    """
    order = np.argsort(np.negative(lengths), kind="stable")
    buckets = 2 ** np.ceil(np.log2(np.clip(np.take(lengths, order), least, most))).astype(np.int64)
    for slots in np.unique(buckets).tolist():
        members, full = order[buckets == slots], max(1, batch_tokens // slots)
        rows = full * queued if len(members) > full else rows_for(len(members), full)
        for first in range(0, len(members), rows):
            yield members[first : first + rows], rows, slots


def rows_for(count: int, full: int) -> int:
    """A few inputs get 1, 2, 4, ... rows, so that one sentence does not pay for a full batch."""
    return min(full, 1 << (count - 1).bit_length())


def alone(sequence: Any) -> Sequences:
    """In a batch of its own, padded to its bucket."""
    return one_a_row([sequence], 1, max(SHORTEST_BUCKET, 1 << (len(sequence) - 1).bit_length()))


def one_a_row(sequences: Sequence[Any], rows: int, slots: int) -> Sequences:
    """Each is a list of ids, or an array of features."""
    like = sequences[0] if isinstance(sequences[0], np.ndarray) else np.zeros(0, np.int32)
    tokens, segments = np.zeros((rows, slots, *like.shape[1:]), like.dtype), np.zeros((rows, slots), np.int32)
    for row, ids in enumerate(sequences):
        tokens[row, : len(ids)], segments[row, : len(ids)] = ids, 1
    return Sequences(tokens, segments * np.arange(slots, dtype=np.int32), segments)

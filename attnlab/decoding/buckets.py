"""Sorted batches in few shapes, since each shape is compiled anew."""

from collections.abc import Iterator, Sequence

import numpy as np

from model.sequences import Sequences

_SHORTEST_BUCKET = 32


def sorted_batches(
    lengths: Sequence[int], batch_tokens: int, queued: int = 1, most: int | None = None
) -> Iterator[tuple[np.ndarray, int, int]]:
    """For each batch: the indices of its inputs, longest first, its rows, and its slots, which are 32, 64, 128, ...

    All batches of a bucket have one shape, so the last may have more rows than inputs. A bucket that overflows one
    batch comes `queued` batches at a time. Inputs longer than `most` share the bucket of that size.
    """
    order = np.argsort(np.negative(lengths), kind="stable")
    buckets = 2 ** np.ceil(np.log2(np.clip(np.take(lengths, order), _SHORTEST_BUCKET, most))).astype(np.int64)
    for slots in np.unique(buckets).tolist():
        members, full = order[buckets == slots], max(1, batch_tokens // slots)
        # A few inputs get 1, 2, 4, ... rows, so that one sentence does not pay for a full batch.
        rows = full * queued if len(members) > full else min(full, 1 << (len(members) - 1).bit_length())
        for first in range(0, len(members), rows):
            yield members[first : first + rows], rows, slots


def one_a_row(sequences: Sequence[Sequence[int]], rows: int, slots: int) -> Sequences:
    tokens, segments = np.zeros((2, rows, slots), np.int32)
    for row, ids in enumerate(sequences):
        tokens[row, : len(ids)], segments[row, : len(ids)] = ids, 1
    return Sequences(tokens, segments * np.arange(slots, dtype=np.int32), segments)

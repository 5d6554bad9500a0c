"""Packing examples into rows, so that almost no slot of a batch is padding.

An example has one sequence on each side: source, then target. A row has a fixed number of slots on each side.
"""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from attnlab.data.token_arrays import TokenArray
from model.sequences import Sequences

# Short rows suit long sources, and models that take a step for each slot. A single example a row suits images.
Layout = Literal["usual", "short", "single"]

_LONG_ROW = 512
_POOL = 1024  # Examples that are packed among themselves. More fill rows better, in more time.


@dataclasses.dataclass(frozen=True)
class Rows:
    """Row r holds `examples[offsets[r]:offsets[r + 1]]`."""

    slots: tuple[int, ...]
    examples: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def gather(self, sides: Sequence[TokenArray], rows: np.ndarray) -> tuple[Sequences, ...]:
        counts = self.offsets[rows + 1] - self.offsets[rows]
        # For every example in these rows: its row of the batch, its place in that row, and its index.
        row, place = np.repeat(np.arange(len(rows)), counts), _ranks(counts)
        examples = self.examples[np.repeat(self.offsets[rows], counts) + place]
        batch = []
        for side, slots in zip(sides, self.slots, strict=True):
            lengths = side.lengths[examples]
            positions = _ranks(lengths)
            filled = np.arange(slots) < np.bincount(row, lengths, len(rows))[:, None]
            sequences = Sequences(side.blank(len(rows), slots), *np.zeros((2, len(rows), slots), np.int32))
            sequences.tokens[filled] = side.tokens[np.repeat(side.starts[examples], lengths) + positions]
            sequences.positions[filled] = positions
            sequences.segments[filled] = np.repeat(place + 1, lengths)
            batch.append(sequences)
        return tuple(batch)


def pack(sides: Sequence[TokenArray], batch_tokens: int, layout: Layout = "usual", copies: int = 1) -> list[Rows]:
    """Every example, once, in rows of at most two shapes: one that suits the data, and one for rare long examples.

    Example n belongs to copy n % copies of the data, and no row mixes copies.
    """
    lengths = np.stack([side.lengths for side in sides], axis=1)
    if layout == "single":
        return [Rows(tuple(lengths.max(axis=0).tolist()), np.arange(len(lengths)), np.arange(len(lengths) + 1))]

    def fitted(examples: np.ndarray, slots: np.ndarray) -> Rows:
        each = [_first_fit(lengths, examples[examples % copies == n], slots) for n in np.unique(examples % copies)]
        offsets = np.concatenate([[0], *(np.diff(rows.offsets) for rows in each)]).cumsum()
        return Rows(each[0].slots, np.concatenate([rows.examples for rows in each]), offsets)

    order = np.random.default_rng(0).permutation(len(lengths))
    usual = _usual_slots(lengths, layout == "short")
    # Both sides grow together, or the shorter would fill up first and leave the other's slots empty.
    grown = np.minimum(usual * (lengths.max(axis=0) / usual).max(), lengths.max())
    longest = _round_up(np.max([usual, lengths.max(axis=0), grown.round()], axis=0))
    is_long = (lengths[order] > usual).any(axis=1)
    if not is_long.any():
        return [fitted(order, usual)]
    # Ordinary examples top the long ones up to a batch, so that a step never rests on a handful of sentences.
    targets = lengths[order, -1]
    is_long |= np.cumsum(np.where(is_long, 0, targets)) <= copies * batch_tokens - targets[is_long].sum()
    if is_long.all() or (targets[is_long].sum() > targets.sum() / 4 and (longest <= 2 * usual).all()):
        return [fitted(order, longest)]
    return [fitted(order[~is_long], usual), fitted(order[is_long], longest)]


def fill(lengths: np.ndarray, examples: np.ndarray, slots: int) -> Rows:
    """These examples of one side, in rows of this size."""
    return _first_fit(lengths[:, None], examples, np.array([slots]))


def _first_fit(lengths: np.ndarray, examples: np.ndarray, slots: np.ndarray) -> Rows:
    """First-fit decreasing within each pool of examples. The pools advance in lockstep, so NumPy does the work."""
    pools = -(-len(examples) // _POOL)
    per_pool = -(-len(examples) // pools)
    # Pools are padded with examples of no length, numbered -1.
    pooled = np.pad(examples, (0, pools * per_pool - len(examples)), constant_values=-1).reshape(per_pool, pools).T
    sizes = np.where(pooled >= 0, lengths.T.astype(np.int16)[:, pooled], np.int16(0))
    order = np.argsort(-(sizes / slots[:, None, None].astype(np.float32)).sum(axis=0), axis=1, kind="stable")
    pooled, sizes = np.take_along_axis(pooled, order, 1), np.take_along_axis(sizes, order[None], 2)

    room = np.tile(slots.astype(np.int16)[:, None, None], (1, pools, per_pool))
    row, pool, opened = np.empty_like(pooled), np.arange(pools), 1
    for turn in range(per_pool):
        size = sizes[:, :, turn]
        row[:, turn] = (room[:, :, : opened + 1] >= size[:, :, None]).all(axis=0).argmax(axis=1)
        room[:, pool, row[:, turn]] -= size
        opened = max(opened, row[:, turn].max() + 1)

    row = (row + pool[:, None] * per_pool)[pooled >= 0]
    counts = np.bincount(row)
    offsets = np.concatenate([[0], np.cumsum(counts[counts > 0])])
    return Rows(tuple(slots.tolist()), pooled[pooled >= 0][np.argsort(row, kind="stable")], offsets)


def _usual_slots(lengths: np.ndarray, short_rows: bool) -> np.ndarray:
    """Room for three average examples, and for those that hold 99% of the tokens. Attention costs more in longer rows.

    The target side is a power of two, so that rows divide a batch evenly; the source side is in proportion to it.
    Long examples are the exception. There attention costs more than padding, so a row has room for only one.
    """
    mean = lengths.mean(axis=0)
    common = np.array([np.quantile(side, 0.99, weights=side, method="inverted_cdf") for side in lengths.T])
    if short_rows:
        # Long sources get room for as many as fit beside their targets, whose slots would otherwise stay empty.
        in_proportion = np.minimum(_round_up(common[-1]) * mean / mean[-1], _LONG_ROW)
        return _round_up(np.maximum(common, in_proportion * (mean > 2 * mean[-1])))
    target = 2 ** np.ceil(np.log2(max(16, 3 * mean[-1], common[-1])))
    if target > _LONG_ROW:
        target = np.ceil(max(_LONG_ROW, common[-1]) / 64) * 64
    return _round_up(np.maximum(common, target * mean / mean[-1] - 0.5))


def _round_up(lengths: np.ndarray) -> np.ndarray:
    return (np.ceil(lengths / 8) * 8).astype(np.int64)


def _ranks(counts: np.ndarray) -> np.ndarray:
    """0 to count - 1 for each count, end to end."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)

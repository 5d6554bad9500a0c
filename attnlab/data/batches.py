"""The training batches of a run. Batch n is computed from the seed and n alone, so there is no position to save."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from attnlab.data.packing import Layout, pack
from attnlab.data.token_arrays import TokenArray
from model.sequences import Sequences


class Batches(Protocol):
    shapes: list[tuple[int, int]]  # The rows, and the target slots in a row, of each shape that occurs.
    weight: int = 1  # About how many positions are computed for each target slot.

    def shape_of(self, step: int) -> int: ...

    def rows(self, step: int, share: slice) -> Any:
        """Some rows of a batch. The tokens of the others are not read."""

    def __getitem__(self, step: int) -> Any:
        return self.rows(step, slice(None))

    def with_seed(self, seed: int) -> "Batches":
        """The same shapes at the same steps, filled in another order."""

    def describe(self) -> str: ...


class Epochs:
    """The numbers below `count`, over and over, in a new order each time.

    If `copy_N` says which copy of the data each belongs to, one copy is used up before the next begins.
    """

    def __init__(self, count: int, *seed: int, copy_N: np.ndarray | None = None) -> None:
        def order(epoch: int) -> np.ndarray:
            random = np.random.default_rng([*seed, epoch])
            numbers = random.permutation(count)
            if copy_N is None:
                return numbers
            return numbers[np.argsort(random.permutation(copy_N.max() + 1)[copy_N[numbers]], kind="stable")]

        self._count, self._order = count, functools.lru_cache(2)(order)

    def take(self, batch: int, size: int) -> Iterator[tuple[int, np.ndarray]]:
        """The numbers in a batch, by the epoch that they belong to."""
        first, last = batch * size, (batch + 1) * size
        for epoch in range(first // self._count, (last - 1) // self._count + 1):
            start = epoch * self._count
            yield epoch, self._order(epoch)[max(first - start, 0) : last - start]


class PackedBatches(Batches):
    """Examples are shuffled and packed into rows once. Every epoch then visits every row, in an order of its own."""

    def __init__(
        self, sides: Sequence[TokenArray], batch_tokens: int, seed: int, layout: Layout = "usual", copies: int = 1
    ) -> None:
        self._sides, self._copies = sides, copies
        self.groups = pack(sides, batch_tokens, layout, copies)
        self.shapes = [(max(1, batch_tokens // rows.slots[-1]), rows.slots[-1]) for rows in self.groups]
        self.weight = max(1, self.groups[0].slots[0] // self.groups[0].slots[-1])
        self._seed, self._epochs = seed, self._shuffled(seed)
        batches = [len(rows) / size for rows, (size, _) in zip(self.groups, self.shapes, strict=True)]
        self.steps_per_epoch = sum(batches) / copies
        self._long_share = sum(batches[1:]) / sum(batches)

    @property
    def fill(self) -> float:
        """The share of target slots that are not padding."""
        return self._sides[-1].lengths.sum() / sum(len(rows) * rows.slots[-1] for rows in self.groups)

    def shape_of(self, step: int) -> int:
        """Which group batch `step` comes from. The long one is spread evenly, the same way for every seed."""
        return self._long_before(step + 1) - self._long_before(step)

    def rows(self, step: int, share: slice) -> tuple[Sequences, ...]:
        shape = self.shape_of(step)
        earlier = self._long_before(step) if shape else step - self._long_before(step)
        chosen = [rows for _, rows in self._epochs[shape].take(earlier, self.shapes[shape][0])]
        return self.groups[shape].gather(self._sides, np.concatenate(chosen)[share])

    def with_seed(self, seed: int) -> "PackedBatches":
        other = copy.copy(self)
        other._seed, other._epochs = seed, self._shuffled(seed)
        return other

    def describe(self) -> str:
        shapes = " or ".join(
            f"{size} rows of {'+'.join(map(str, rows.slots))} slots"
            for (size, _), rows in zip(self.shapes, self.groups, strict=True)
        )
        return f"{shapes}, {self.fill:.1%} full; {self.steps_per_epoch:,.1f} steps an epoch"

    def _shuffled(self, seed: int) -> list[Epochs]:
        return [
            Epochs(len(rows), seed, shape, copy_N=rows.examples[rows.offsets[:-1]] % self._copies)
            for shape, rows in enumerate(self.groups)
        ]

    def _long_before(self, step: int) -> int:
        return int(step * self._long_share)


class WindowBatches(Batches):
    """Documents are laid end to end in a ring, which each epoch cuts into windows at an offset of its own.

    A batch is the inputs, in which each document or part of one is a segment, and the tokens that follow them.
    """

    _what, _first_position = "windows of", 0

    def __init__(self, documents: TokenArray, start_token: int, length: int, batch_tokens: int, seed: int) -> None:
        self._documents, self._start_token, self._seed, self._length = documents, start_token, seed, length
        self.shapes = [(max(1, batch_tokens // length), length)]
        self._windows = len(documents.tokens) // length
        self._epochs = Epochs(self._windows, seed, 0)

    def shape_of(self, step: int) -> int:
        return 0

    def rows(self, step: int, share: slice) -> tuple[Sequences, np.ndarray]:
        tokens, starts = self._documents.tokens, self._documents.starts
        slot = np.arange(self.shapes[0][1], dtype=np.int32)
        at = (self._firsts(step)[share, None] + slot) % len(tokens)
        begins = at == starts[np.searchsorted(starts, at, side="right") - 1]
        inputs = np.where(begins, self._start_token, tokens[at - 1].astype(np.int32))
        positions = slot - np.maximum.accumulate(np.where(begins, slot, -self._first_position), axis=1)
        segments = (begins | (slot == 0)).cumsum(axis=1, dtype=np.int32)
        return Sequences(inputs, positions, segments), tokens[at].astype(np.int32)

    def with_seed(self, seed: int) -> "WindowBatches":
        other = copy.copy(self)
        other._seed, other._epochs = seed, Epochs(self._windows, seed, 0)
        return other

    def describe(self) -> str:
        rows, length = self.shapes[0]
        return f"{rows} {self._what} {length} tokens; {self._windows / rows:,.1f} steps an epoch"

    def _firsts(self, step: int) -> np.ndarray:
        taken = self._epochs.take(step, self.shapes[0][0])
        return np.concatenate([windows * self._length + self._offset(epoch) for epoch, windows in taken])

    def _offset(self, epoch: int) -> int:
        return int(np.random.default_rng([self._seed, 1, epoch]).integers(len(self._documents.tokens)))


class StreamBatches(WindowBatches):
    """The rows start evenly spaced around the ring, and each goes on where it stopped in the batch before."""

    _what, _first_position = "streams, in windows of", 1  # Position 0 would tell a model to forget its carry.

    def _firsts(self, step: int) -> np.ndarray:
        rows, length = self.shapes[0]
        return self._offset(0) + np.arange(rows) * len(self._documents.tokens) // rows + step * length

"""The training batches of a run. Batch n is computed from the seed and n alone, so there is no position to save."""

import functools
from collections.abc import Sequence

import numpy as np

from attnlab.data.packing import pack
from attnlab.data.token_arrays import TokenArray
from model.sequences import Sequences


class PackedBatches:
    """Examples are shuffled and packed into rows once. Every epoch then visits every row, in an order of its own."""

    def __init__(self, sides: Sequence[TokenArray], batch_tokens: int, seed: int) -> None:
        self._sides, self._seed = sides, seed
        self.groups = pack(sides, batch_tokens)
        self.rows_per_batch = [max(1, batch_tokens // rows.slots[-1]) for rows in self.groups]
        batches = [len(rows) / size for rows, size in zip(self.groups, self.rows_per_batch, strict=True)]
        self.steps_per_epoch = sum(batches)
        self._long_share = sum(batches[1:]) / sum(batches)
        self._order = functools.lru_cache(maxsize=4)(self._shuffle)

    @property
    def fill(self) -> float:
        """The share of target slots that are not padding."""
        return self._sides[-1].lengths.sum() / sum(len(rows) * rows.slots[-1] for rows in self.groups)

    def shape_of(self, step: int) -> int:
        """Which group batch `step` comes from. The long one is spread evenly, the same way for every seed."""
        return self._long_before(step + 1) - self._long_before(step)

    def __getitem__(self, step: int) -> tuple[Sequences, ...]:
        shape = self.shape_of(step)
        rows, size = self.groups[shape], self.rows_per_batch[shape]
        earlier = self._long_before(step) if shape else step - self._long_before(step)
        epochs, places = np.divmod(np.arange(earlier * size, (earlier + 1) * size), len(rows))
        chosen = [self._order(shape, epoch)[places[epochs == epoch]] for epoch in range(epochs[0], epochs[-1] + 1)]
        return rows.gather(self._sides, np.concatenate(chosen))

    def _long_before(self, step: int) -> int:
        return int(step * self._long_share)

    def _shuffle(self, shape: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._seed, shape, epoch]).permutation(len(self.groups[shape]))

"""Cutting a run into dispatches, each of several steps, and laying their batches out for the devices."""

import collections
import concurrent.futures
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from attnlab import devices, sharding
from attnlab.data.batches import Batches
from configs.training import TrainConfig

_MOST_STEPS = 25
_PREFETCHED = 2
# A CPU is fastest on parts this small, because their activations stay in its cache.
_CPU_PART_SLOTS = 512
_CPU_SEQUENTIAL_SLOTS = 2048  # A loop over time multiplies only one slot of each row at once.


class Dispatch(NamedTuple):
    end: int  # The number of updates made once this has run.
    steps: int
    shape: int
    batches: Any


class Dispatcher:
    """For a group. Its members have their own batches, but those of one step have one shape."""

    def __init__(
        self, members: Sequence[Batches], train: TrainConfig, parameters: int, is_sequential: bool = False
    ) -> None:
        self._part_slots = (_CPU_SEQUENTIAL_SLOTS if is_sequential else _CPU_PART_SLOTS) // members[0].weight
        self._members, self._batches, self._accumulation = members, members[0], train.accumulation
        # About a second or two of work: long enough to hide the host, and short enough to show progress.
        flops = jax.device_count() * (1e11 if devices.on_cpu() else 3e14)
        positions = train.batch_tokens * self._batches.weight * len(members)
        self.steps = int(np.clip(flops / (6 * parameters * positions), 1, _MOST_STEPS))

    def layout(self, shape: int) -> tuple[int, int, int]:
        """Devices, parts on each, and rows in each part. Rows of padding make up any remainder."""
        count, (rows, slots) = jax.device_count(), self._batches.shapes[shape]
        share = -(-rows // count)
        parts = min(self._accumulation or 1, share)
        if not self._accumulation and devices.on_cpu():
            parts = -(-share // max(1, self._part_slots // slots))
        return count, parts, -(-share // parts)

    def assemble(self, first: int, count: int) -> Dispatch:
        """This process's share of `count` batches of one shape, as [devices, members, steps, parts, rows, ...]."""
        shape, own = self._batches.shape_of(first), sharding.own_devices()
        _, parts, rows = self.layout(shape)
        layout, share = (
            (jax.local_device_count(), parts, rows),
            slice(own.start * parts * rows, own.stop * parts * rows),
        )

        def arrange(*arrays: np.ndarray) -> np.ndarray:
            row = arrays[0].shape[1:]
            arranged = np.zeros((layout[0], len(self._members), self.steps, *layout[1:], *row), arrays[0].dtype)
            for (member, step), rows in zip(np.ndindex(len(self._members), count), arrays, strict=True):
                arranged[:, member, step] = sharding.pad_rows(rows, math.prod(layout)).reshape(*layout, *row)
            return arranged

        batches = (member.rows(step, share) for member in self._members for step in range(first, first + count))
        return Dispatch(first + count, count, shape, jax.tree.map(arrange, *batches))

    def examples(self, first: int, last: int) -> list[Dispatch]:
        """A dispatch of each shape that occurs from batch `first` up to `last`."""
        starts: dict[int, int] = {}
        for step in range(first, last):
            starts.setdefault(self._batches.shape_of(step), step)
            if len(starts) == len(self._batches.shapes):
                break
        return [self.assemble(step, 1) for step in starts.values()]

    def prefetch(self, first: int, last: int, stops_at: Callable[[int], bool]) -> Iterator[Dispatch]:
        """Batches `first` up to `last`, built ahead on another thread. No dispatch runs past a stop."""
        with concurrent.futures.ThreadPoolExecutor(1) as builder:
            ahead: collections.deque[concurrent.futures.Future[Dispatch]] = collections.deque()
            while first < last or ahead:
                while first < last and len(ahead) <= _PREFETCHED:
                    end, shape = first + 1, self._batches.shape_of(first)
                    while (
                        end < min(last, first + self.steps)
                        and not stops_at(end)
                        and self._batches.shape_of(end) == shape
                    ):
                        end += 1
                    ahead.append(builder.submit(self.assemble, first, end - first))
                    first = end
                yield ahead.popleft().result()

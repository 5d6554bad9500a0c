"""The decoder: section 3.1 of Vaswani et al. (2017)."""

from typing import NamedTuple

import jax

from model.block import Source
from model.cache import Memory
from model.sequences import Mask
from model.stack import Chance, Stack


class Encoded(NamedTuple):
    """The encoder's output, as each decoder layer's keys and values."""

    memories: tuple[Memory, ...]
    segments_BS: jax.Array


class Decoder(Stack):
    """Every position attends to those up to itself, and to its source if it has one."""

    def read_source(self, encoded_BSD: jax.Array, segments_BS: jax.Array) -> Encoded:
        return Encoded(tuple(layer.cross_attention.memory(encoded_BSD) for layer in self.layers), segments_BS)

    def __call__(
        self, x_BTD: jax.Array, positions_BT: jax.Array, segments_BT: jax.Array, encoded: Encoded | None, chance: Chance
    ) -> tuple[jax.Array, tuple[Memory, ...]]:
        ids_BT = self.position_ids(positions_BT, segments_BT, chance)
        mask = Mask.of(segments_BT, segments_BT, causal=True)
        return self.run(x_BTD, ids_BT, mask, chance, sources_for(encoded, segments_BT))


def sources_for(encoded: Encoded | None, segments_BT: jax.Array) -> list[Source]:
    if encoded is None:
        return []
    mask = Mask.of(segments_BT, encoded.segments_BS)
    return [Source(memory, mask) for memory in encoded.memories]

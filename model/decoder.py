"""The decoder: section 3.1 of Vaswani et al. (2017), over whole sequences or one token at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from model.block import Source
from model.cache import Cache, Memory
from model.dropout import Noise
from model.sequences import causal_mask, segment_mask
from model.stack import Stack


class Encoded(NamedTuple):
    """The encoder's output, as each decoder layer's keys and values."""

    memories: tuple[Memory, ...]
    segments_BS: jax.Array

    def sources(self, segments_BT: jax.Array) -> list[Source]:
        mask_BTS = segment_mask(segments_BT, self.segments_BS)
        return [Source(memory, mask_BTS) for memory in self.memories]


class DecoderState(NamedTuple):
    """A row's N hypotheses are N queries into one cache, each masked to its own ancestors.

    So the source is stored once for each row, and choosing among hypotheses moves the mask, never keys or values.
    """

    encoded: Encoded
    caches: tuple[Cache, ...]
    ancestors_BNS: jax.Array
    position: jax.Array


class Decoder(Stack):
    """Every position attends to those up to itself, and to its source."""

    def read_source(self, encoded_BSD: jax.Array, positions_BS: jax.Array, segments_BS: jax.Array) -> Encoded:
        memories = tuple(layer.cross_attention.memory(encoded_BSD, positions_BS) for layer in self.layers)
        return Encoded(memories, segments_BS)

    def __call__(
        self,
        x_BTD: jax.Array,
        positions_BT: jax.Array,
        segments_BT: jax.Array,
        encoded: Encoded,
        noise: Noise | None = None,
    ) -> jax.Array:
        return self.run(x_BTD, positions_BT, causal_mask(segments_BT), noise, encoded.sources(segments_BT))[0]

    def start(self, encoded: Encoded, hypotheses: int, length: int) -> DecoderState:
        """Room for `length` calls of `extend`, for rows that each hold one source sequence."""
        slots = hypotheses * length
        caches = tuple(Cache.empty(memory, slots) for memory in encoded.memories)
        ancestors_BNS = jnp.zeros((len(encoded.segments_BS), hypotheses, slots), bool)
        return DecoderState(encoded, caches, ancestors_BNS, jnp.zeros((), jnp.int32))

    def extend(self, state: DecoderState, x_BND: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, DecoderState]:
        """Hypothesis n becomes the earlier hypothesis `parents[n]`, followed by `x[n]`."""
        _, hypotheses, slots = state.ancestors_BNS.shape
        own_slot_NS = jnp.arange(slots) == state.position * hypotheses + jnp.arange(hypotheses)[:, None]
        ancestors_BNS = jnp.take_along_axis(state.ancestors_BNS, parents_BN[..., None], axis=1) | own_slot_NS
        positions_BN = jnp.full(parents_BN.shape, state.position)
        sources = state.encoded.sources(jnp.ones_like(parents_BN))
        x_BND, caches = self.run(x_BND, positions_BN, ancestors_BNS, None, sources, state.caches)
        return x_BND, DecoderState(state.encoded, caches, ancestors_BNS, state.position + 1)

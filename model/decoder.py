"""The decoder: section 3.1 of Vaswani et al. (2017), over whole sequences or one token at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from model.block import Source
from model.cache import Cache, Memory
from model.positions.remapping import Draw
from model.sequences import causal_mask, segment_mask
from model.stack import Chance, Stack


class Encoded(NamedTuple):
    """The encoder's output, as each decoder layer's keys and values."""

    memories: tuple[Memory, ...]
    segments_BS: jax.Array


class DecoderState(NamedTuple):
    """A row's N hypotheses are N queries into one cache, each masked to its own ancestors.

    So a source or a prompt is stored once for each row, and choosing among hypotheses moves the mask, never the cache.
    """

    encoded: Encoded | None
    caches: tuple[Cache, ...]
    ancestors_BNS: jax.Array
    ids_BS: jax.Array  # Every slot's position id, drawn once at the start.


class Decoder(Stack):
    """Every position attends to those up to itself, and to its source if it has one."""

    def read_source(self, encoded_BSD: jax.Array, segments_BS: jax.Array) -> Encoded:
        return Encoded(tuple(layer.cross_attention.memory(encoded_BSD) for layer in self.layers), segments_BS)

    def __call__(
        self, x_BTD: jax.Array, positions_BT: jax.Array, segments_BT: jax.Array, encoded: Encoded | None, chance: Chance
    ) -> tuple[jax.Array, tuple[Cache, ...]]:
        ids_BT = self.position_ids(positions_BT, segments_BT, chance)
        return self.run(x_BTD, ids_BT, causal_mask(segments_BT), chance, _sources(encoded, segments_BT))

    def start(
        self,
        prompt_BTD: jax.Array,
        segments_BT: jax.Array,
        encoded: Encoded | None,
        hypotheses: int,
        length: int,
        draw: Draw | None,
    ) -> DecoderState:
        """Reads one prompt a row, padded on the right, and makes room for `length` calls of `extend`. T may be 0."""
        rows, used = segments_BT.shape
        real_BT, free = segments_BT > 0, hypotheses * length
        prompt_BT = jnp.arange(used) * real_BT
        later_BS = real_BT.sum(axis=1, keepdims=True) + jnp.arange(free) // hypotheses
        positions_BS = jnp.concatenate([prompt_BT, later_BS], axis=1)
        ancestors_BNS = jnp.pad(real_BT, ((0, 0), (0, free)))[:, None].repeat(hypotheses, axis=1)
        if not used:
            # One slot of padding shows what shapes the encoding caches. It is not kept, and so never computed.
            prompt_BTD = jnp.zeros((rows, 1, self.config.width))
            prompt_BT = segments_BT = jnp.zeros((rows, 1), jnp.int32)
        _, filled = self(prompt_BTD, prompt_BT, segments_BT, encoded, draw)
        caches = tuple(Cache.holding(cache.memory, used, free) for cache in filled)
        return DecoderState(encoded, caches, ancestors_BNS, self.position_ids(positions_BS, positions_BS, draw))

    def extend(self, state: DecoderState, x_BND: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, DecoderState]:
        """Hypothesis n becomes the earlier hypothesis `parents[n]`, followed by `x[n]`."""
        _, hypotheses, slots = state.ancestors_BNS.shape
        used = state.caches[0].used
        own_slot_NS = jnp.arange(slots) == used + jnp.arange(hypotheses)[:, None]
        ancestors_BNS = jnp.take_along_axis(state.ancestors_BNS, parents_BN[..., None], axis=1) | own_slot_NS
        ids_BN = jax.lax.dynamic_slice_in_dim(state.ids_BS, used, hypotheses, axis=1)
        sources = _sources(state.encoded, jnp.ones_like(parents_BN))
        x_BND, caches = self.run(x_BND, ids_BN, ancestors_BNS, None, sources, state.caches, state.ids_BS)
        return x_BND, state._replace(caches=caches, ancestors_BNS=ancestors_BNS)


def _sources(encoded: Encoded | None, segments_BT: jax.Array) -> list[Source]:
    if encoded is None:
        return []
    mask_BTS = segment_mask(segments_BT, encoded.segments_BS)
    return [Source(memory, mask_BTS) for memory in encoded.memories]

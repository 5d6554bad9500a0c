"""The decoder, one token at a time. It gives what `Decoder` gives on the whole sequence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from model.block import Source
from model.cache import Cache, Memory, first_free
from model.decoder import Decoder, Encoded, sources_for
from model.positions.remapping import Draw
from model.sequences import Mask


class DecoderState(NamedTuple):
    """A row's N hypotheses are N queries into one cache, each masked to its own ancestors.

    So a source or a prompt is stored once for each row, and choosing among hypotheses moves the mask, never the cache.
    A slot that is no hypothesis's ancestor is used again, so a beam needs little more room than one hypothesis.
    """

    encoded: Encoded | None
    memories: tuple[Memory, ...]
    ancestors_BNS: jax.Array
    used_BS: jax.Array  # The slots that have ever been written.
    ids_BS: jax.Array  # Each slot's position id.
    coming_BL: jax.Array  # The ids of the tokens to come, drawn once at the start.


class CachedDecoder(Decoder):
    def start(
        self,
        prompt_BTD: jax.Array,
        segments_BT: jax.Array,
        encoded: Encoded | None,
        hypotheses: int,
        length: int,
        draw: Draw | None,
        free: int | None,
    ) -> DecoderState:
        """Reads one prompt a row, padded on the right, for up to `length` calls of `extend`. T may be 0.

        By default there is room whatever happens. With fewer `free` slots, a row that runs out of them gets NaN.
        """
        rows, kept = segments_BT.shape
        real_BT, free = segments_BT > 0, free if free and self._reuses_slots else hypotheses * length
        prompt_BT = jnp.arange(kept) * real_BT
        positions_BS = jnp.concatenate([prompt_BT, real_BT.sum(axis=1, keepdims=True) + jnp.arange(length)], axis=1)
        ids_BT, coming_BL = jnp.split(self.position_ids(positions_BS, positions_BS, draw), [kept], axis=1)
        ancestors_BS, used_BS, ids_BS = (
            jnp.pad(each, ((0, 0), (0, free))) for each in (real_BT, jnp.ones_like(real_BT), ids_BT)
        )
        if not kept:
            # One slot of padding shows what shapes the encoding caches. It is not kept, and so never computed.
            prompt_BTD = jnp.zeros((rows, 1, self.config.width))
            prompt_BT = segments_BT = jnp.zeros((rows, 1), jnp.int32)
        memories = tuple(
            each.resized(kept, free).turned() for each in self(prompt_BTD, prompt_BT, segments_BT, encoded, draw)[1]
        )
        return DecoderState(encoded, memories, ancestors_BS[:, None].repeat(hypotheses, 1), used_BS, ids_BS, coming_BL)

    def extend(self, state: DecoderState, x_BND: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, DecoderState]:
        """Hypothesis n becomes the earlier hypothesis `parents[n]`, followed by `x[n]`."""
        _, hypotheses, slots = state.ancestors_BNS.shape
        ancestors_BNS = jnp.take_along_axis(state.ancestors_BNS, parents_BN[..., None], axis=1)
        taken_BS = ancestors_BNS.any(axis=1) if self._reuses_slots else state.used_BS
        own_BN = first_free(taken_BS, hypotheses)
        is_own_BNS = jnp.arange(slots) == own_BN[..., None]
        ancestors_BNS, is_new_BS = ancestors_BNS | is_own_BNS, is_own_BNS.any(axis=1)
        id_B1 = state.coming_BL[:, :1]
        ids_BS, ids_BN = jnp.where(is_new_BS, id_B1, state.ids_BS), id_B1.repeat(hypotheses, axis=1)

        sources = [
            Source(each.memory, Mask(each.mask.dense_BTS)) for each in sources_for(state.encoded, jnp.ones_like(own_BN))
        ]
        caches = [Cache(memory.turned(), own_BN) for memory in state.memories]
        x_BND, memories = self.run(x_BND, ids_BN, Mask(ancestors_BNS), None, sources, caches, ids_BS)
        memories, coming_BL = tuple(each.turned() for each in memories), jnp.roll(state.coming_BL, -1, axis=1)
        state = DecoderState(state.encoded, memories, ancestors_BNS, state.used_BS | is_new_BS, ids_BS, coming_BL)
        return jnp.where(own_BN[:, -1:, None] < slots, x_BND, jnp.nan), state

    @property
    def _reuses_slots(self) -> bool:
        """A hook that sees all of a query's keys at once may count on their order."""
        position = self.encoding.position
        return not position.has_score_hook and not position.needs_weights

"""Where one layer's queries and keys stand, and the calls to its positional encoding's hooks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from model.bias import Bias
from model.cache import Cache, Memory, written
from model.positions.base import Content, Position


class Placement(NamedTuple):
    encoding: Position
    query_BT: jax.Array
    key_BS: jax.Array  # Of every key that is attended to, cached or new.
    bias: Bias  # The part that depends on positions alone.
    layer: int

    def mark(
        self, query_BHTK: jax.Array, new: Memory, x_BTD: jax.Array, mask_BTS: jax.Array, cache: Cache | None
    ) -> tuple[jax.Array, Memory]:
        """The queries and the new tokens' memory, with their positions worked in."""
        query_BHTK, key_BHTK = self.encoding.qk(query_BHTK, new.key_BHSK, x_BTD, self.query_BT)
        dtype = new.value_BHSV.dtype
        new = new._replace(key_BHSK=key_BHTK.astype(dtype))
        if (terms_BTF := self.encoding.running_term(x_BTD)) is not None:
            # The mask knows which tokens precede each one, whether rows are packed or hypotheses share a cache.
            terms_BTF = terms_BTF.astype(jnp.float32)
            visible_BSF = terms_BTF if cache is None else written(cache.memory.terms_BSF, terms_BTF, cache.slots_BT)
            sums_BTF = jnp.matmul(mask_BTS.astype(jnp.float32), visible_BSF, precision="highest")
            new = new._replace(terms_BSF=terms_BTF, sums_BSF=sums_BTF)
        return query_BHTK.astype(dtype), new

    def score_term(self, query_BHTK: jax.Array, new: Memory, memory: Memory, mask_BTS: jax.Array) -> Bias:
        key_BHSK = jnp.repeat(memory.key_BHSK, query_BHTK.shape[1] // memory.key_BHSK.shape[1], axis=1)
        content = Content(query_BHTK, key_BHSK, mask_BTS, self.layer, new.sums_BSF, memory.sums_BSF)
        score = self.encoding.score(self.query_BT, self.key_BS, content)
        if score is None:
            return self.bias
        return Bias(score if self.bias.dense_BHTS is None else self.bias.dense_BHTS + score)

    def add_value_term(self, heads_BHTV: jax.Array, weights_BHTS: jax.Array) -> jax.Array:
        term_BHTV = self.encoding.value(weights_BHTS, self.query_BT, self.key_BS)
        return heads_BHTV if term_BHTV is None else heads_BHTV + term_BHTV.astype(heads_BHTV.dtype)

"""Attention: section 3.2 of Vaswani et al. (2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import DecoderConfig
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels import cudnn_attention
from model.linear import Linear
from model.placement import Placement


def attention_weights(
    query_BHTK: jax.Array, key_BHSK: jax.Array, d_k: int, mask_BTS: jax.Array, bias_BHTS: jax.Array | None = None
) -> jax.Array:
    """softmax(Q Kᵀ / √d_k), the weights of equation 1. A query that may see no key weighs every key 0."""
    scores_BHTS = head_product(query_BHTK, key_BHSK.swapaxes(2, 3), jnp.float32) * d_k**-0.5
    if bias_BHTS is not None:
        scores_BHTS += bias_BHTS
    # A finite floor, because a softmax over nothing but -inf is NaN.
    weights_BHTS = jax.nn.softmax(jnp.where(mask_BTS[:, None], scores_BHTS, -1e30))
    return jnp.where(mask_BTS[:, None], weights_BHTS, 0).astype(query_BHTK.dtype)


def head_product(left: jax.Array, right: jax.Array, dtype: jax.typing.DTypeLike | None = None) -> jax.Array:
    """A matrix product for each head. If `right` has fewer, each serves a group of `left`'s (Ainslie et al., 2023)."""
    grouped = left.reshape(*right.shape[:2], -1, left.shape[-1])
    return jnp.matmul(grouped, right, preferred_element_type=dtype).reshape(*left.shape[:3], -1)


class MultiHeadAttention(nn.Module):
    """Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    config: DecoderConfig
    compute: Compute

    def setup(self) -> None:
        config = self.config
        # The smaller start for Q, K and V is what lets a post-norm model take a high learning rate.
        self.query = Linear(config.heads * config.d_k, gain=0.5**0.5)
        self.key = Linear(config.key_heads * config.d_k, gain=0.5**0.5)
        self.value = Linear(config.key_heads * config.d_v, gain=0.5**0.5)
        self.output = Linear(config.width)

    def memory(self, x_BSD: jax.Array) -> Memory:
        heads = self.config.key_heads
        return Memory(_split_heads(self.key(x_BSD), heads), _split_heads(self.value(x_BSD), heads))

    def cross_attend(self, x_BTD: jax.Array, memory: Memory, mask_BTS: jax.Array, noise: Noise | None) -> jax.Array:
        return self._attend(_split_heads(self.query(x_BTD), self.config.heads), memory, mask_BTS, noise)

    def self_attend(
        self, x_BTD: jax.Array, mask_BTS: jax.Array, noise: Noise | None, place: Placement, cache: Cache | None
    ) -> tuple[jax.Array, Cache]:
        """Attends to `x` itself and to whatever `cache` holds, and returns a cache of both."""
        query_BHTK = _split_heads(self.query(x_BTD), self.config.heads)
        query_BHTK, new = place.mark(query_BHTK, self.memory(x_BTD), x_BTD, mask_BTS, cache)
        cache = Cache(new, jnp.int32(x_BTD.shape[1])) if cache is None else cache.append(new)
        bias_BHTS = place.score_term(query_BHTK, new, cache.memory, mask_BTS)
        return self._attend(query_BHTK, cache.memory, mask_BTS, noise, bias_BHTS, place), cache

    def _attend(
        self,
        query_BHTK: jax.Array,
        memory: Memory,
        mask_BTS: jax.Array,
        noise: Noise | None,
        bias_BHTS: jax.Array | None = None,
        place: Placement | None = None,
    ) -> jax.Array:
        d_k, rate = self.config.d_k, self.config.attention_dropout
        noise = noise._replace(rate=rate) if noise is not None and rate else None
        needs_weights = noise is not None or (place is not None and place.encoding.needs_weights)
        if not needs_weights and cudnn_attention.applies(self.compute, query_BHTK, memory):
            heads_BHTV = cudnn_attention.attend(self.compute, query_BHTK, memory, d_k, mask_BTS, bias_BHTS)
        else:
            weights_BHTS = attention_weights(query_BHTK, memory.key_BHSK, d_k, mask_BTS, bias_BHTS)
            weights_BHTS = dropout(weights_BHTS, noise, self.path)
            heads_BHTV = head_product(weights_BHTS, memory.value_BHSV)
            if place is not None:
                heads_BHTV = place.add_value_term(heads_BHTV, weights_BHTS)
        heads_BTHV = heads_BHTV.swapaxes(1, 2)
        return self.output(heads_BTHV.reshape(*heads_BTHV.shape[:2], -1))


def _split_heads(x: jax.Array, heads: int) -> jax.Array:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

"""Attention: section 3.2 of Vaswani et al. (2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.schema import TransformerConfig
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels import cudnn_attention
from model.linear import Linear
from model.positions.base import Content, Position


def attention_weights(
    query_BHTK: jax.Array, key_BHSK: jax.Array, mask_BTS: jax.Array, bias_BHTS: jax.Array | None = None
) -> jax.Array:
    """softmax(Q Kᵀ / √d_k), the weights of equation 1. A query that may see no key weighs every key 0."""
    scores_BHTS = jnp.einsum("BHTK,BHSK->BHTS", query_BHTK, key_BHSK, preferred_element_type=jnp.float32)
    scores_BHTS *= query_BHTK.shape[-1] ** -0.5
    if bias_BHTS is not None:
        scores_BHTS += bias_BHTS
    # A finite floor, because a softmax over nothing but -inf is NaN.
    weights_BHTS = jax.nn.softmax(jnp.where(mask_BTS[:, None], scores_BHTS, -1e30))
    return jnp.where(mask_BTS[:, None], weights_BHTS, 0).astype(query_BHTK.dtype)


class MultiHeadAttention(nn.Module):
    """Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    config: TransformerConfig
    compute: Compute

    def setup(self) -> None:
        config = self.config
        # The smaller start for Q, K and V is what lets a post-norm model take a high learning rate.
        self.query = Linear(config.heads * config.d_k, gain=0.5**0.5)
        self.key = Linear(config.heads * config.d_k, gain=0.5**0.5)
        self.value = Linear(config.heads * config.d_v, gain=0.5**0.5)
        self.output = Linear(config.width)

    def memory(self, x_BSD: jax.Array, positions_BS: jax.Array) -> Memory:
        return Memory(self._split_heads(self.key(x_BSD)), self._split_heads(self.value(x_BSD)), positions_BS)

    def __call__(
        self,
        x_BTD: jax.Array,
        positions_BT: jax.Array,
        memory: Memory,
        mask_BTS: jax.Array,
        noise: Noise | None = None,
        encoding: Position | None = None,
        cache: Cache | None = None,
    ) -> tuple[jax.Array, Cache | None]:
        """Attends from `x` to `memory`, and to all that `cache` holds. Self-attention passes its `encoding`."""
        query_BHTK = self._split_heads(self.query(x_BTD))
        if encoding is not None:
            query_BHTK, key_BHTK = encoding.qk(query_BHTK, memory.key_BHSK, x_BTD, positions_BT)
            memory = memory._replace(key_BHSK=key_BHTK)
        if cache is not None:
            cache = cache.append(memory)
            memory = cache.memory
        heads_BHTV = self._attend(query_BHTK, positions_BT, memory, mask_BTS, noise, encoding)
        return self.output(heads_BHTV.swapaxes(1, 2).reshape(*x_BTD.shape[:2], -1)), cache

    def _attend(
        self,
        query_BHTK: jax.Array,
        positions_BT: jax.Array,
        memory: Memory,
        mask_BTS: jax.Array,
        noise: Noise | None,
        encoding: Position | None,
    ) -> jax.Array:
        key_BHSK, value_BHSV, positions_BS = memory
        content = Content(query_BHTK, key_BHSK, mask_BTS)
        bias_BHTS = None if encoding is None else _position_terms(encoding, positions_BT, positions_BS, content)
        rate = self.config.attention_dropout
        noise = noise._replace(rate=rate) if noise is not None and rate else None

        needs_weights = noise is not None or (encoding is not None and encoding.reads_weights)
        if not needs_weights and cudnn_attention.applies(self.compute, query_BHTK, value_BHSV):
            return cudnn_attention.attend(query_BHTK, key_BHSK, value_BHSV, mask_BTS, bias_BHTS)

        weights_BHTS = dropout(attention_weights(query_BHTK, key_BHSK, mask_BTS, bias_BHTS), noise, self.path)
        heads_BHTV = jnp.einsum("BHTS,BHSV->BHTV", weights_BHTS, value_BHSV)
        term_BHTV = None if encoding is None else encoding.value(weights_BHTS, positions_BT, positions_BS)
        return heads_BHTV if term_BHTV is None else heads_BHTV + term_BHTV.astype(heads_BHTV.dtype)

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.config.heads, -1).swapaxes(1, 2)


def _position_terms(
    encoding: Position, positions_BT: jax.Array, positions_BS: jax.Array, content: Content
) -> jax.Array | None:
    head = jnp.arange(encoding.site.heads)[None, :, None, None]
    bias = encoding.bias(encoding.bias_params(), positions_BT[:, None, :, None], positions_BS[:, None, None, :], head)
    score = encoding.score(positions_BT, positions_BS, content)
    if bias is None or score is None:
        return score if bias is None else bias
    return bias + score

"""Attention: section 3.2 of Vaswani et al. (2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import BlockConfig
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels import fast_attention
from model.kernels.problem import Problem
from model.linear import Linear
from model.placement import Placement
from model.sequences import Mask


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


def attend(problem: Problem) -> tuple[jax.Array, jax.Array]:
    """Equation 1, and its weights. Every kernel must equal this."""
    weights_BHTS = attention_weights(
        problem.query_BHTK, problem.key_BHSK, problem.d_k, problem.mask.dense_BTS, problem.bias.dense_BHTS
    )
    weights_BHTS = dropout(weights_BHTS, problem.noise, problem.place, problem.numbering)
    return head_product(weights_BHTS, problem.value_BHSV), weights_BHTS


def head_product(left: jax.Array, right: jax.Array, dtype: jax.typing.DTypeLike | None = None) -> jax.Array:
    """A matrix product for each head. If `right` has fewer, each serves a group of `left`'s (Ainslie et al., 2023)."""
    grouped = left.reshape(*right.shape[:2], -1, left.shape[-1])
    return jnp.matmul(grouped, right, preferred_element_type=dtype).reshape(*left.shape[:3], -1)


class MultiHeadAttention(nn.Module):
    """Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    config: BlockConfig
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

    def cross_attend(self, x_BTD: jax.Array, memory: Memory, mask: Mask, noise: Noise | None) -> jax.Array:
        problem = self._problem(_split_heads(self.query(x_BTD), self.config.heads), memory, mask, noise)
        return self._combine(self._heads(problem))

    def self_attend(
        self, x_BTD: jax.Array, mask: Mask, noise: Noise | None, place: Placement, cache: Cache | None
    ) -> tuple[jax.Array, Memory]:
        """Attends to `x` itself and to whatever `cache` holds, and returns the memory of both."""
        query_BHTK = _split_heads(self.query(x_BTD), self.config.heads)
        query_BHTK, new = place.mark(query_BHTK, self.memory(x_BTD), x_BTD, mask.dense_BTS, cache)
        memory = new if cache is None else cache.holding(new)
        bias = place.score_term(query_BHTK, new, memory, mask.dense_BTS)
        problem = self._problem(query_BHTK, memory, mask, noise)._replace(bias=bias)
        return self._combine(self._heads(problem, place)), memory

    def _heads(self, problem: Problem, place: Placement | None = None) -> jax.Array:
        if self.is_mutable_collection("intermediates"):
            self.sow("intermediates", "weights", attend(problem)[1])
            self.sow("intermediates", "bias", problem.bias.dense_BHTS)
        if place and place.encoding.needs_weights:
            return place.add_value_term(*attend(problem))
        return fast_attention.heads(self.compute, problem, attend)

    def _problem(self, query_BHTK: jax.Array, memory: Memory, mask: Mask, noise: Noise | None) -> Problem:
        rate = self.config.attention_dropout
        noise = noise._replace(rate=rate) if noise is not None and rate else None
        return Problem(query_BHTK, memory.key_BHSK, memory.value_BHSV, self.config.d_k, mask, noise, self.path)

    def _combine(self, heads_BHTV: jax.Array) -> jax.Array:
        heads_BTHV = heads_BHTV.swapaxes(1, 2)
        return self.output(heads_BTHV.reshape(*heads_BTHV.shape[:2], -1))


def _split_heads(x: jax.Array, heads: int) -> jax.Array:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

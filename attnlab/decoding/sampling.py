"""Sampling, as greedy search over noisy logits: adding Gumbel noise and taking the largest draws from the softmax."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from attnlab.decoding.search import Extend
from configs.decoding import DecodeConfig


def sampling_state(state: Any, keys_B2: jax.Array) -> Any:
    return state, keys_B2, jnp.zeros(len(keys_B2), jnp.int32)


def with_sampling(extend: Extend, end: int, config: DecodeConfig) -> Extend:
    """A step function over a `sampling_state`. A row's draws depend on its key and on nothing else in the batch."""

    def noisy(counted: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
        state, keys_B2, step_B = counted
        logits_BNV, state = extend(state, tokens_BN, parents_BN)
        # Search forbids an early end too, but by then it might be the only token left.
        too_early_B1V = (jnp.arange(logits_BNV.shape[-1]) == end) & (step_B[:, None, None] < config.min_length)
        logits_BNV = truncate(jnp.where(too_early_B1V, -jnp.inf, logits_BNV) / config.temperature, config)

        def gumbel(key_data: jax.Array, step: jax.Array) -> jax.Array:
            return jax.random.gumbel(jax.random.fold_in(jax.random.wrap_key_data(key_data), step), logits_BNV.shape[1:])

        return logits_BNV + jax.vmap(gumbel)(keys_B2, step_B), (state, keys_B2, step_B + 1)

    return noisy


def truncate(logits: jax.Array, config: DecodeConfig) -> jax.Array:
    """Keeps the top k (Fan et al., 2018), and of those the fewest with probability top_p (Holtzman et al., 2020)."""
    if not config.top_k and config.top_p == 1:
        return logits
    ranked, _ = lax.top_k(logits, min(config.top_k or logits.shape[-1], logits.shape[-1]))
    probabilities = jax.nn.softmax(ranked)
    kept = (probabilities.cumsum(axis=-1) - probabilities < config.top_p) | (config.top_p == 1)
    return jnp.where(logits >= ranked.min(axis=-1, keepdims=True, where=kept, initial=jnp.inf), logits, -jnp.inf)

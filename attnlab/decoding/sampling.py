"""Sampling, as greedy search over noisy logits: adding Gumbel noise and taking the largest draws from the softmax."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from attnlab.decoding.search import Extend
from configs.decoding import DecodeConfig

_IMPOSSIBLE = 200  # Nats below the best. An n-gram model writes a probability of 0 as 1e-99, which is 228.
_COLDEST = 1e-30  # A smaller temperature could be 0 in float32.
_ROUNDING = 1e-5  # Of a sum of probabilities, so that five of ten equal tokens do reach a top_p of 0.5.


def sampling_state(state: Any, keys_B2: jax.Array) -> Any:
    return state, keys_B2, jnp.zeros(len(keys_B2), jnp.int32)


def with_sampling(extend: Extend, end: int, config: DecodeConfig) -> Extend:
    """A step function over a `sampling_state`. A row's draws depend on its key and on nothing else in the batch."""

    def noisy(counted: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
        state, keys_B2, step_B = counted
        logits_BNV, state = extend(state, tokens_BN, parents_BN)
        # Search forbids an early end too, but by then it might be the only token left.
        too_early_B1V = (jnp.arange(logits_BNV.shape[-1]) == end) & (step_B[:, None, None] < config.min_length)
        logits_BNV = jnp.where(too_early_B1V, -jnp.inf, logits_BNV)
        logits_BNV = truncate(temper(logits_BNV, config.temperature), config)

        def gumbel(key_data: jax.Array, step: jax.Array) -> jax.Array:
            return jax.random.gumbel(jax.random.fold_in(jax.random.wrap_key_data(key_data), step), logits_BNV.shape[1:])

        return logits_BNV + jax.vmap(gumbel)(keys_B2, step_B), (state, keys_B2, step_B + 1)

    return noisy


def temper(logits: jax.Array, temperature: float) -> jax.Array:
    """Divides by the temperature. However low it is nothing overflows, and however high, the impossible stays so."""
    below_best = logits - logits.max(axis=-1, keepdims=True)
    return jnp.where(below_best < -_IMPOSSIBLE, -jnp.inf, below_best / max(temperature, _COLDEST))


def truncate(logits: jax.Array, config: DecodeConfig) -> jax.Array:
    """Keeps the top k (Fan et al., 2018), and of those the fewest with probability top_p (Holtzman et al., 2020).

    Tokens are kept by rank, so a tie lets no more in. Among equals, the lower id ranks first.
    """
    if not config.top_k and config.top_p == 1:
        return logits
    vocab_size = logits.shape[-1]
    ranked, ids = lax.top_k(logits, min(config.top_k or vocab_size, vocab_size))
    if config.top_p < 1:
        probabilities = jax.nn.softmax(ranked)
        likelier = probabilities.cumsum(axis=-1) - probabilities
        is_first = jnp.arange(ranked.shape[-1]) == 0
        ranked = jnp.where(is_first | (likelier < config.top_p * (1 - _ROUNDING)), ranked, -jnp.inf)
    return jnp.put_along_axis(jnp.full_like(logits, -jnp.inf), ids, ranked, axis=-1, inplace=False)

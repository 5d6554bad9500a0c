"""The likeliest continuations of a beam, without ranking every token or storing its log-probability."""

import jax
import jax.numpy as jnp
from jax import lax


def best_continuations(
    logits_BNV: jax.Array, log_probability_BN: jax.Array, end: int
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """The log-probability, parent and token of the N best that do not end, and each hypothesis's if it does end.

    The best lie within the blocks of tokens whose maxima are best, so only those blocks are ranked.
    """
    rows, beam, vocab_size = logits_BNV.shape
    # A width that divides the vocabulary saves padding it, which copies the logits.
    width = next((width for width in (*range(64, 19, -1), *range(65, 129)) if vocab_size % width == 0), 64)
    blocks = -(-vocab_size // width)
    padded = jnp.pad(logits_BNV, ((0, 0), (0, 0), (0, blocks * width - vocab_size)), constant_values=-jnp.inf)
    maxima_BNC = padded.reshape(rows, beam, blocks, width).max(axis=-1)
    highest_BN = maxima_BNC.max(axis=-1)
    offset_BN = log_probability_BN - highest_BN - jnp.log(jnp.exp(logits_BNV - highest_BN[..., None]).sum(axis=-1))

    # An end token can put each hypothesis's block among the best and yet give no continuation.
    _, chosen_BK = lax.top_k((maxima_BNC + offset_BN[..., None]).reshape(rows, -1), min(2 * beam, beam * blocks))
    parents_BK, block_BK = jnp.divmod(chosen_BK, blocks)
    tokens_BKW = block_BK[..., None] * width + jnp.arange(width)
    totals_BKW = jnp.take_along_axis(padded.reshape(rows, -1, width), chosen_BK[..., None], axis=1)
    totals_BKW += jnp.take_along_axis(offset_BN, parents_BK, axis=1)[..., None]
    live_BN, choice_BN = lax.top_k(jnp.where(tokens_BKW == end, -jnp.inf, totals_BKW).reshape(rows, -1), beam)
    parents_BN = jnp.take_along_axis(parents_BK, choice_BN // width, axis=1)
    # Where a beam is wider than its choices, the rest are impossible, and may lie past the vocabulary.
    tokens_BN = jnp.minimum(jnp.take_along_axis(tokens_BKW.reshape(rows, -1), choice_BN, axis=1), vocab_size - 1)
    return live_BN, parents_BN, tokens_BN, logits_BNV[..., end] + offset_BN

"""The last few tokens at each position: all that an n-gram or a feed-forward model sees."""

import jax
import jax.numpy as jnp

from model.sequences import Sequences

NONE = -1  # In place of a token from before the sequence began.


def no_context(rows: int, size: int) -> jax.Array:
    return jnp.full((rows, size), NONE, jnp.int32)


def contexts(target: Sequences, before_BC: jax.Array) -> tuple[jax.Array, jax.Array]:
    """[B, T, C], oldest first, ending in each of `target`; and [B, C], that of each row's last real token."""
    (_, size), slots_T = before_BC.shape, jnp.arange(target.tokens.shape[1])
    tokens_BS = jnp.concatenate([before_BC, target.tokens], axis=1)
    at_TC = slots_T[:, None] + 1 + jnp.arange(size)
    began_BT = jax.lax.cummax(jnp.where(target.positions == 0, size + slots_T, 0), axis=1)
    contexts_BTC = jnp.where(at_TC >= began_BT[..., None], tokens_BS[:, at_TC], NONE)
    every_BTC = jnp.concatenate([before_BC[:, None], contexts_BTC], axis=1)
    return contexts_BTC, every_BTC[jnp.arange(len(before_BC)), (target.segments > 0).sum(axis=1)]

"""Rows of packed token sequences, and the attention masks that keep the sequences apart."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Sequences(NamedTuple):
    """Three int32 [B, T] arrays. The sequences of a row are segments 1, 2, ...; segment 0 is padding."""

    tokens: Any
    positions: Any
    segments: Any


def shift_right(target: Sequences, start_token: int) -> Sequences:
    """The decoder's input (section 3.1): each sequence offset by one position, behind the start token."""
    return target._replace(tokens=jnp.where(target.positions == 0, start_token, jnp.roll(target.tokens, 1, axis=1)))


def segment_mask(query_segments_BT: jax.Array, key_segments_BS: jax.Array) -> jax.Array:
    """[B, T, S], true where a query may see a key: both belong to one sequence, and so neither is padding."""
    return (query_segments_BT[:, :, None] == key_segments_BS[:, None, :]) & (key_segments_BS[:, None, :] > 0)


def causal_mask(segments_BT: jax.Array) -> jax.Array:
    """The segment mask, less every key that comes after its query (section 3.2.3)."""
    return jnp.tril(segment_mask(segments_BT, segments_BT))

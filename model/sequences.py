"""Rows of packed token sequences, and the attention masks that keep the sequences apart."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Sequences(NamedTuple):
    """Three int32 [B, T] arrays. The sequences of a row are segments 1, 2, ...; segment 0 is padding.

    A sequence fills consecutive slots, with consecutive positions.
    """

    tokens: Any
    positions: Any
    segments: Any


def shift_right(target: Sequences, start_token: int) -> Sequences:
    """The decoder's input (section 3.1): each sequence offset by one position, behind the start token."""
    return target._replace(tokens=jnp.where(target.positions == 0, start_token, jnp.roll(target.tokens, 1, axis=1)))


def segment_mask(query_segments_BT: jax.Array, key_segments_BS: jax.Array) -> jax.Array:
    """[B, T, S], true where a query may see a key: both belong to one sequence, and so neither is padding."""
    return (query_segments_BT[:, :, None] == key_segments_BS[:, None, :]) & (key_segments_BS[:, None, :] > 0)


class Mask(NamedTuple):
    """Which keys each query may see. Under `jit`, the form that a kernel does not read is never computed."""

    dense_BTS: Any
    # What it was made from, if from segments.
    query_segments_BT: Any = None
    key_segments_BS: Any = None
    causal: bool = False

    @classmethod
    def of(cls, query_segments_BT: jax.Array, key_segments_BS: jax.Array, causal: bool = False) -> "Mask":
        """A causal mask also hides every key that comes after its query (section 3.2.3)."""
        same_BTS = segment_mask(query_segments_BT, key_segments_BS)
        return cls(jnp.tril(same_BTS) if causal else same_BTS, query_segments_BT, key_segments_BS, causal)


def join(first: Sequences, second: Sequences) -> tuple[Sequences, jax.Array]:
    """Each sequence of `first`, then its partner in `second`. Also gives the slots where `second`'s tokens land."""
    lengths_BT = segment_mask(second.segments, first.segments).sum(axis=-1)
    continued = second._replace(positions=second.positions + lengths_BT)
    both = Sequences(*(jnp.concatenate(pair, axis=1) for pair in zip(first, continued, strict=True)))
    order = jnp.argsort(both.segments, axis=1, stable=True)
    joined = Sequences(*(jnp.take_along_axis(x, order, axis=1) for x in both))
    return joined, jnp.argsort(order, axis=1)[:, first.tokens.shape[1] :]

"""What is added to attention's scores: as one array, and where it depends on positions alone, block by block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from model.positions.base import Position


class Bias(NamedTuple):
    """Under `jit`, the form that a kernel does not read is never computed."""

    dense_BHTS: Any = None  # B may be 1.
    # (first, queries, keys) -> the part for so many queries from slot `first`, and so many keys from slot 0.
    block: Callable[[Any, int, int], jax.Array] | None = None
    by_offset: bool = False  # Whether it depends only on the difference of slots. `first` may then be negative.

    @property
    def comes_in_blocks(self) -> bool:
        return self.dense_BHTS is None or self.block is not None


def position_bias(encoding: Position, query_BT: jax.Array, key_BS: jax.Array, consecutive: bool) -> Bias:
    """`consecutive` says that the slots of a sequence differ as its positions do."""
    params, head = encoding.bias_params(), jnp.arange(encoding.site.heads)[None, :, None, None]
    by_offset, length = consecutive and encoding.shift_invariant, key_BS.shape[1]

    def between(query_BT: jax.Array, key_BS: jax.Array) -> Any:
        bias = encoding.bias(params, query_BT[:, None, :, None], key_BS[:, None, None, :], head)
        shape = len(query_BT), head.size, query_BT.shape[1], key_BS.shape[1]
        return None if bias is None else jnp.broadcast_to(bias, shape)

    def block(first: Any, queries: int, keys: int) -> Any:
        if not by_offset:
            return between(jnp.take(query_BT, first + jnp.arange(queries), axis=1, mode="clip"), key_BS[:, :keys])
        # Both are moved on by `length`, so that no position is negative.
        offsets = between(jnp.full((1, 1), length + first + queries - 1), length + jnp.arange(queries + keys)[None])
        if offsets is None:
            return None
        # Rows of T + S offsets, read as rows of one fewer, each slip by one. Indexing would have a slow gradient.
        flat = jnp.broadcast_to(offsets, (1, head.size, queries, queries + keys)).reshape(1, head.size, -1)
        return flat[..., :-queries].reshape(1, head.size, queries, -1)[..., queries - 1 :]

    dense_BHTS = block(0, query_BT.shape[1], length) if by_offset else between(query_BT, key_BS)
    return Bias() if dense_BHTS is None else Bias(dense_BHTS, block, by_offset)

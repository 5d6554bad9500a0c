"""Keys and values that outlive one call: the encoder's, and those of tokens already decoded."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax


class Memory(NamedTuple):
    """What one layer's queries attend to."""

    key_BHSK: jax.Array
    value_BHSV: jax.Array
    positions_BS: jax.Array


class Cache(NamedTuple):
    """A memory of fixed size whose first `used` slots are written."""

    memory: Memory
    used: jax.Array

    @classmethod
    def empty(cls, like: Memory, slots: int) -> "Cache":
        rows, heads, _, key_size = like.key_BHSK.shape
        key = jnp.zeros((rows, heads, slots, key_size), like.key_BHSK.dtype)
        value = jnp.zeros((rows, heads, slots, like.value_BHSV.shape[-1]), like.value_BHSV.dtype)
        return cls(Memory(key, value, jnp.zeros((rows, slots), jnp.int32)), jnp.zeros((), jnp.int32))

    def append(self, new: Memory) -> "Cache":
        written = (
            lax.dynamic_update_slice_in_dim(old, part, self.used, axis)
            for old, part, axis in zip(self.memory, new, (2, 2, 1), strict=True)
        )
        return Cache(Memory(*written), self.used + new.positions_BS.shape[1])

"""Keys and values that outlive one call: the encoder's, and those of tokens already decoded."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax


class Memory(NamedTuple):
    """What one layer's queries attend to. In every array, slots are the second axis from the end."""

    key_BHSK: jax.Array
    value_BHSV: jax.Array
    # A positional encoding's running terms and their sums, if it has any.
    terms_BSF: Any = None
    sums_BSF: Any = None


class Cache(NamedTuple):
    """A memory of fixed size whose first `used` slots are written."""

    memory: Memory
    used: jax.Array

    @classmethod
    def holding(cls, memory: Memory, used: int, free: int) -> "Cache":
        """The first `used` slots of `memory`, then empty ones."""
        grown = jax.tree.map(lambda x: jnp.pad(x[..., :used, :], [(0, 0)] * (x.ndim - 2) + [(0, free), (0, 0)]), memory)
        return cls(grown, jnp.int32(used))

    def append(self, new: Memory) -> "Cache":
        memory = jax.tree.map(
            lambda x, part: lax.dynamic_update_slice_in_dim(x, part, self.used, x.ndim - 2), self.memory, new
        )
        return Cache(memory, self.used + new.key_BHSK.shape[2])

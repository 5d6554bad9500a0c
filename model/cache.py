"""Keys and values that outlive one call: the encoder's, and those of tokens already decoded."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Memory(NamedTuple):
    """What one layer's queries attend to. In every array, slots are the second axis from the end."""

    key_BHSK: jax.Array
    value_BHSV: jax.Array
    # A positional encoding's running terms and their sums, if it has any.
    terms_BSF: Any = None
    sums_BSF: Any = None

    def resized(self, kept: int, free: int) -> "Memory":
        """The first `kept` slots, then empty ones."""
        return jax.tree.map(lambda x: jnp.pad(x[..., :kept, :], [(0, 0)] * (x.ndim - 2) + [(0, free), (0, 0)]), self)

    def turned(self) -> "Memory":
        """With Kᵀ for K. Decoding keeps that between steps, since a CPU would otherwise transpose K at each."""
        return self._replace(key_BHSK=self.key_BHSK.swapaxes(2, 3))


class Cache(NamedTuple):
    """A memory of fixed size, and the slots that the tokens now being decoded will take."""

    memory: Memory
    slots_BT: jax.Array

    def holding(self, new: Memory) -> Memory:
        memory = jax.tree.map(lambda old, part: written(old, part, self.slots_BT), self.memory, new)
        write_turned = jax.vmap(lambda old, part, slots_T: old.at[..., slots_T].set(part, mode="drop"))
        key_BHKS = write_turned(self.memory.turned().key_BHSK, new.turned().key_BHSK, self.slots_BT)
        return memory._replace(key_BHSK=key_BHKS).turned()


@jax.vmap
def written(old: jax.Array, new: jax.Array, slots_T: jax.Array) -> jax.Array:
    return old.at[..., slots_T, :].set(new, mode="drop")


def first_free(taken_BS: jax.Array, count: int) -> jax.Array:
    """Each row's first `count` slots that are not taken, as [B, count]. S stands for one that is lacking."""
    return (jnp.cumsum(~taken_BS, axis=1)[:, None] <= jnp.arange(count)[:, None]).sum(axis=-1)

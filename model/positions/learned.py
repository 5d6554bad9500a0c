"""Gehring et al. (2017); row E of Table 3 in Vaswani et al. (2017). Adds E[i], a row of a trained table."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Position


class Learned(Position):
    length: int = 0  # Rows in the table; 0 is the longest length that the data settings allow.

    length_setting = "length"

    @property
    def max_length(self) -> int:
        return self.length or self.site.max_length

    @nn.compact
    def embed(self, x_BTD: jax.Array, positions_BT: jax.Array) -> jax.Array:
        width = self.site.width
        table = self.param("embedding", nn.initializers.normal(width**-0.5), (self.max_length, width))
        # Callers check lengths first. Should one not, `take` gives NaN where indexing would repeat the last row.
        return x_BTD + jnp.take(table, positions_BT, axis=0).astype(x_BTD.dtype)

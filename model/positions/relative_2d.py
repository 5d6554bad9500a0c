"""Liu et al. (2021), for images. score += table[rows apart, columns apart, head], with a table for each layer."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Position, require


class Relative2D(Position):
    layer_shared = False

    def check(self) -> None:
        require(self.site.side > 0, "it needs the windows of model.family=swin")

    @nn.compact
    def bias_params(self) -> jax.Array:
        return self.param("table", nn.initializers.normal(0.02), ((2 * self.site.side - 1) ** 2, self.site.heads))

    def bias(self, table: jax.Array, query_position: jax.Array, key_position: jax.Array, head: jax.Array) -> jax.Array:
        side = self.site.side
        rows, columns = query_position // side - key_position // side, query_position % side - key_position % side
        return jnp.asarray(table)[(rows + side - 1) * (2 * side - 1) + columns + side - 1, head]

"""Press et al. (2022), "Train Short, Test Long". score -= slope_h n.

With P the largest power of two up to the number of heads, the slopes are 2^(-8h / P) for h = 1 ... P, and any further
heads take 2^(-4h / P) for h = 1, 3, 5, ... In an encoder the bias cannot tell a sequence from its reverse.
"""

import jax
import jax.numpy as jnp
import numpy as np

from model.positions.base import Position


class ALiBi(Position):
    shift_invariant = True

    def bias_params(self) -> jax.Array:
        power = 2 ** int(np.log2(self.site.heads))
        exponents = np.concatenate([8 * np.arange(1, power + 1), 4 * np.arange(1, 2 * (self.site.heads - power), 2)])
        return jnp.asarray(2.0 ** (-exponents / power), jnp.float32)

    def bias(self, slopes: jax.Array, query_position: jax.Array, key_position: jax.Array, head: jax.Array) -> jax.Array:
        return -slopes[head] * abs(key_position - query_position)

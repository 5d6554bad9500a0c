"""Raffel et al. (2020). score += table[bucket(r), head], with one table for the stack.

Each direction has N buckets: all of them in a decoder, half in an encoder. With e = N / 2, a distance n < e is its own
bucket, and a larger one is in min(N - 1, e + ⌊(N - e) ln(n / e) / ln(max_distance / e)⌋). Unlike T5, scores keep s.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from model.positions.base import Position, require


class T5(Position):
    buckets: int = 32
    max_distance: int = 128
    scale: float = 1.0  # Multiplies the bias, and so how fast it learns. x-transformers uses √d.

    shift_invariant = True

    def check(self) -> None:
        require(self.buckets >= 4, "buckets must be at least 4")
        require(self.max_distance > self.buckets // 2, "max_distance must be above half of buckets")

    @nn.compact
    def bias_params(self) -> jax.Array:
        return self.param("table", nn.initializers.normal(self.site.width**-0.5), (self.buckets, self.site.heads))

    def bias(self, table: jax.Array, query_position: jax.Array, key_position: jax.Array, head: jax.Array) -> jax.Array:
        return self.scale * jnp.asarray(table)[self.bucket(key_position - query_position), head]

    def bucket(self, offset: jax.Array) -> jax.Array:
        count = self.buckets if self.site.causal else self.buckets // 2
        exact, n = count // 2, np.arange(self.max_distance + 1)
        # In float64 and nudged, so that a distance exactly on a boundary lands the same way on every device.
        spread = (count - exact) * np.log(np.maximum(n, 1) / exact) / np.log(self.max_distance / exact) + 1e-9
        of_distance = jnp.asarray(np.where(n < exact, n, np.minimum(count - 1, exact + spread.astype(int))))
        if self.site.causal:
            return of_distance[jnp.clip(-offset, 0, self.max_distance)]
        return of_distance[jnp.minimum(abs(offset), self.max_distance)] + count * (offset > 0)

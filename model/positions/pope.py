"""Gopalakrishnan et al. (2025), polar coordinate position embeddings. Content is a magnitude, and position a phase.

score = s Σ_m softplus(q_m) softplus(k_m) cos(r θ_m + δ_m),    θ_m = base^(-m / d) for m < d,    δ in [-2π, 0]

In Cartesian form this is an ordinary product of queries and keys of size 2d.
"""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Position, angles, frequencies, require


class PoPE(Position):
    base: float = 10_000.0

    layer_shared = False
    shift_invariant = True
    limits: ClassVar = {"delta": (-2 * math.pi, 0)}

    def check(self) -> None:
        require(self.base > 1, "base must be above 1")

    @nn.compact
    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        delta_H1K = self.param("delta", nn.initializers.zeros, (self.site.key_heads, 1, self.site.key_size))
        phase_B1TK = angles(positions_BT[:, None], frequencies(2 * self.site.key_size, self.base))
        cos, sin, cos_delta, sin_delta = (
            jnp.cos(phase_B1TK),
            jnp.sin(phase_B1TK),
            jnp.cos(delta_H1K),
            jnp.sin(delta_H1K),
        )

        def cartesian(x: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
            magnitude = nn.softplus(x.astype(jnp.float32))
            return jnp.concatenate([magnitude * cos, magnitude * sin], axis=-1).astype(x.dtype)

        # δ is added by the angle-sum identities: float32 would round it away from a large phase.
        shifted = cos * cos_delta - sin * sin_delta, sin * cos_delta + cos * sin_delta
        return cartesian(query_BHTK, cos, sin), cartesian(key_BHTK, *shifted)

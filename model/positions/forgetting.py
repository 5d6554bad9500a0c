"""Lin et al. (2025), "Forgetting Transformer". Each token has a forget gate for each head.

c_i = Σ_{t<=i} ln σ(w·x_t + b),    score += c_i - c_j
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Content, Position


class Forgetting(Position):
    layer_shared = False
    causal_only = True
    shift_invariant = True

    @nn.compact
    def running_term(self, x_BTD: jax.Array) -> jax.Array:
        weights = self.param("gate_weights", nn.initializers.normal(0.02), (self.site.width, self.site.heads))
        bias = self.param("gate_bias", nn.initializers.zeros, (self.site.heads,))
        return nn.log_sigmoid(x_BTD.astype(jnp.float32) @ weights + bias)

    def score(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array, content: Content) -> jax.Array:
        query_sums_BHT, key_sums_BHS = content.query_sums_BTF.swapaxes(1, 2), content.key_sums_BSF.swapaxes(1, 2)
        return query_sums_BHT[..., :, None] - key_sums_BHS[..., None, :]

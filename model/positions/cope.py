"""Golovneva et al. (2024), "Contextual Position Encoding". A query counts the tokens that it chooses to.

p_ij = min(P - 1, Σ_{t=j..i} σ(s q_i·k_t)),    score += s q_i·E[p_ij], interpolated between the two nearest rows
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Content, Position, require


class CoPE(Position):
    positions: int = 64  # P

    layer_shared = False
    causal_only = True
    shift_invariant = True

    def check(self) -> None:
        require(self.positions >= 2, "positions must be at least 2")

    @property
    def needs_weights(self) -> bool:
        return True

    @nn.compact
    def score(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array, content: Content) -> jax.Array:
        table_PK = self.param("table", nn.initializers.zeros, (self.positions, self.site.key_size))
        at_rows_BHTP = content.query_BHTK @ table_PK.T * self.site.key_size**-0.5
        # Masked before they are summed, or the future and other sequences would be counted.
        gates_BHTS = jnp.where(content.mask_BTS[:, None], nn.sigmoid(content.logits()), 0)
        count_BHTS = jnp.minimum(jax.lax.cumsum(gates_BHTS, axis=3, reverse=True), self.positions - 1)
        below_BHTS = jnp.minimum(count_BHTS.astype(jnp.int32), self.positions - 2)
        low, high = (jnp.take_along_axis(at_rows_BHTP, below_BHTS + up, axis=-1, mode="clip") for up in (0, 1))
        return low + (count_BHTS - below_BHTS) * (high - low)

"""Shaw et al. (2018), "Self-Attention with Relative Position Representations".

With c = clip(r, -C, C):    score += s q·K[c]        output += Σ_j weight_ij V[c]

Queries meet the 2C + 1 rows first and the products are then indexed, so no array is length x length x d.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Content, Position, require


class Shaw(Position):
    clip: int = 16
    values: bool = True  # Without the value term, attention can stay fused.
    per_head: bool = False

    layer_shared = False
    shift_invariant = True

    def check(self) -> None:
        require(self.clip > 0, "clip must be at least 1")

    @property
    def needs_weights(self) -> bool:
        return self.values

    def setup(self) -> None:
        site, rows = self.site, (self.site.heads if self.per_head else 1, 2 * self.clip + 1)
        self.key_table = self.param("key_table", nn.initializers.normal(site.key_size**-0.5), (*rows, site.key_size))
        if self.values:
            start = nn.initializers.normal(site.value_size**-0.5)
            self.value_table = self.param("value_table", start, (*rows, site.value_size))

    def score(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array, content: Content) -> jax.Array:
        table_HCK = (self.key_table * self.site.key_size**-0.5).astype(content.query_BHTK.dtype)
        products_BHTC = (content.query_BHTK @ table_HCK.swapaxes(1, 2)).astype(jnp.float32)
        return _index(products_BHTC, self._rows(query_positions_BT, key_positions_BS))

    def value(
        self, weights_BHTS: jax.Array, query_positions_BT: jax.Array, key_positions_BS: jax.Array
    ) -> jax.Array | None:
        if not self.values:
            return None
        # The total weight on each row of the table, which is the transpose of indexing.
        rows_BTS = self._rows(query_positions_BT, key_positions_BS)
        totals = jax.ShapeDtypeStruct((*weights_BHTS.shape[:3], 2 * self.clip + 1), jnp.float32)
        [totals_BHTC] = jax.linear_transpose(lambda x: _index(x, rows_BTS), totals)(weights_BHTS.astype(jnp.float32))
        return totals_BHTC @ self.value_table

    def _rows(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array) -> jax.Array:
        offsets_BTS = key_positions_BS[:, None, :] - query_positions_BT[:, :, None]
        return jnp.clip(offsets_BTS, -self.clip, self.clip) + self.clip


def _index(x_BHTC: jax.Array, rows_BTS: jax.Array) -> jax.Array:
    return jnp.take_along_axis(x_BHTC, rows_BTS[:, None], axis=-1, mode="promise_in_bounds")

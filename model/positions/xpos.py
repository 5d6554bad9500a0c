"""Sun et al. (2023), "A Length-Extrapolatable Transformer".

Interleaved RoPE, then q ζ^(i / 512) and k ζ^(-j / 512), with ζ_m = (2m / d + 0.4) / 1.4. Positions are not centred on
the sequence, since that would change keys that are already cached.
"""

import jax
import jax.numpy as jnp
import numpy as np

from model.positions.base import Position, angles, frequencies, require
from model.positions.rope import rotate


class XPos(Position):
    causal_only = True
    shift_invariant = True

    def check(self) -> None:
        require(self.site.key_size % 2 == 0, "model.key_size must be even")

    @property
    def max_length(self) -> int:
        # ζ_0^(-j / 512) overflows float32 near j = 36,000, and needs room for the keys that it multiplies.
        return 32_000

    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        size = self.site.key_size
        turned_BTM = angles(positions_BT, frequencies(size))
        log_decay_BTM = angles(positions_BT, np.log((np.arange(0, size, 2) / size + 0.4) / 1.4) / 512)
        return (
            rotate(query_BHTK, turned_BTM, interleaved=True, gain=jnp.exp(log_decay_BTM)),
            rotate(key_BHTK, turned_BTM, interleaved=True, gain=jnp.exp(-log_decay_BTM)),
        )

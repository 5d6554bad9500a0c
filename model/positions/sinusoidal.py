"""Vaswani et al. (2017), section 3.5.

PE(pos, 2i) = sin(pos / base^(2i / width))        PE(pos, 2i + 1) = cos(pos / base^(2i / width))
"""

import jax
import jax.numpy as jnp
import numpy as np

from configs.errors import UserError
from model.positions.base import Position


class Sinusoidal(Position):
    base: float = 10_000.0

    def __post_init__(self) -> None:
        if self.base <= 1:
            raise UserError(f"sinusoidal:base must be above 1; got {self.base}.")
        super().__post_init__()

    def embed(self, x_BTD: jax.Array, positions_BT: jax.Array) -> jax.Array:
        channel = np.arange(self.site.width)
        frequencies = (self.base ** (-2 * (channel // 2) / self.site.width)).astype(np.float32)
        # In float32, because bfloat16 cannot tell position 256 from 257.
        angles_BTD = positions_BT[..., None].astype(jnp.float32) * frequencies
        return x_BTD + jnp.where(channel % 2 == 0, jnp.sin(angles_BTD), jnp.cos(angles_BTD)).astype(x_BTD.dtype)

"""Vaswani et al. (2017), section 3.5. Adds sin(iω_m) and cos(iω_m) to the embedding, with ω_m = base^(-2m / width).

The `interleaved` layout is the paper's, with sines in the even channels. `concatenated` is Marian's, with all sines
first. `tensor2tensor` is concatenated with ω_m = base^(-m / (width / 2 - 1)); fairseq uses it with `start=2`.
"""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from model.positions.base import Position, angles, frequencies, require


class Sinusoidal(Position):
    base: float = 10_000.0
    layout: Literal["interleaved", "concatenated", "tensor2tensor"] = "interleaved"
    start: int = 0  # The first token's position.

    def check(self) -> None:
        require(self.base > 1, "base must be above 1")

    def embed(self, x_BTD: jax.Array, positions_BT: jax.Array) -> jax.Array:
        rates = frequencies(self.site.width, self.base)
        if self.layout == "tensor2tensor":
            rates = self.base ** -np.linspace(0, 1, len(rates))
        turned = angles(positions_BT + self.start, rates)
        waves = jnp.stack([jnp.sin(turned), jnp.cos(turned)], axis=-1 if self.layout == "interleaved" else -2)
        return x_BTD + waves.reshape(*positions_BT.shape, -1)[..., : self.site.width].astype(x_BTD.dtype)

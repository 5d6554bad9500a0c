"""Chi et al. (2022), "KERPLE". score -= b ln(1 + a n) for the `log` kernel, or a n^b for `power`.

Each head has its own a and b, both at least 0.01; `power` also needs b <= 2.
"""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Position


class Kerple(Position):
    kernel: Literal["log", "power"] = "log"

    shift_invariant = True

    @property
    def limits(self) -> dict[str, tuple[float, float]]:  # type: ignore[override]
        return {"a": (0.01, jnp.inf), "b": (0.01, 2 if self.kernel == "power" else jnp.inf)}

    @nn.compact
    def bias_params(self) -> list[jax.Array]:
        def uniform(key: jax.Array, highest: float) -> jax.Array:
            return jax.random.uniform(key, (self.site.heads,), minval=0.01, maxval=highest)

        return [self.param("a", uniform, 1.0), self.param("b", uniform, 2.0)]

    def bias(
        self, params: list[jax.Array], query_position: jax.Array, key_position: jax.Array, head: jax.Array
    ) -> jax.Array:
        a, b = (jnp.asarray(each)[head] for each in params)
        distance = abs(key_position - query_position).astype(jnp.float32)
        return -b * jnp.log1p(a * distance) if self.kernel == "log" else -a * distance**b

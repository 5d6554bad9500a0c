"""Li et al. (2024), "Functional Interpolation for Relative Positions".

score += MLP(ψ(n) / (ψ(max(i, L)) + 1e-6)),    ψ(x) = ln(1 + |c x|),    L = |threshold λ|

The MLP has one hidden layer and an output for each head. c starts at 0.1 and λ at 1.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Position, require


class Fire(Position):
    hidden: int = 32
    threshold: float = 512.0
    shared: bool = False  # One function for all layers, which the paper calls FIRE-S.

    causal_only = True

    @property
    def layer_shared(self) -> bool:  # type: ignore[override]
        return self.shared

    def check(self) -> None:
        require(self.hidden > 0 and self.threshold > 0, "hidden and threshold must be above 0")

    @nn.compact
    def bias_params(self) -> dict[str, jax.Array]:
        starts = {
            "c": (nn.initializers.constant(0.1), ()),
            "lambda": (nn.initializers.ones, ()),
            "hidden_weights": (nn.initializers.normal(3**-0.5), (self.hidden,)),
            "hidden_bias": (nn.initializers.normal(3**-0.5), (self.hidden,)),
            "output_weights": (nn.initializers.normal((3 * self.hidden) ** -0.5), (self.site.heads, self.hidden)),
        }  # An output bias would shift all of a query's scores alike, which the softmax ignores.
        return {name: jnp.asarray(self.param(name, *start)) for name, start in starts.items()}

    def bias(
        self, params: dict[str, jax.Array], query_position: jax.Array, key_position: jax.Array, head: jax.Array
    ) -> jax.Array:
        def psi(x: jax.Array) -> jax.Array:
            return jnp.log1p(abs(params["c"] * x))

        reach = jnp.maximum(query_position, abs(self.threshold * params["lambda"]))
        share = psi(key_position - query_position) / (psi(reach) + 1e-6)
        hidden = nn.relu(share[..., None] * params["hidden_weights"] + params["hidden_bias"])
        return jnp.einsum("...F,...F->...", hidden, params["output_weights"][head])

"""Dai et al. (2019), "Transformer-XL", without its segment memory.

score = s [(q + u)·k + (q + v)·W R(i - j)],    R(x) = [sin(xω), cos(xω)] of the model's width

Each layer has its own W; u and v are shared. The angle-difference identities split R(i - j) into a part for i and a
part for j, so the term is one product, for any positions, with no shifting trick and no array of length x length x d.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.positions.base import Content, Position, angles, frequencies, require


class TransformerXL(Position):
    shift_invariant = True

    def check(self) -> None:
        require(self.site.width % 2 == 0, "model.width must be even")

    def setup(self) -> None:
        site = self.site
        self.u, self.v = (self.param(name, nn.initializers.zeros, (site.heads, 1, site.key_size)) for name in "uv")
        shape = (site.layers, site.heads, site.key_size, site.width)
        self.projections = self.param("projections", nn.initializers.normal((2 * site.width) ** -0.5), shape)

    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return query_BHTK + self.u.astype(query_BHTK.dtype), key_BHTK

    def score(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array, content: Content) -> jax.Array:
        dtype, rates = content.query_BHTK.dtype, frequencies(self.site.width)
        query_BHTK = content.query_BHTK + (self.v - self.u).astype(dtype)  # `qk` has added u.
        projection_HKD = (self.projections[content.layer] * self.site.key_size**-0.5).astype(dtype)
        on_sin, on_cos = jnp.split(query_BHTK @ projection_HKD, 2, axis=-1)
        i, j = angles(query_positions_BT[:, None], rates), angles(key_positions_BS, rates)
        on_cos_j, on_sin_j = on_sin * jnp.sin(i) + on_cos * jnp.cos(i), on_cos * jnp.sin(i) - on_sin * jnp.cos(i)
        for_i_BHTD = jnp.concatenate([on_cos_j, on_sin_j], axis=-1).astype(dtype)
        for_j_BSD = jnp.concatenate([jnp.cos(j), jnp.sin(j)], axis=-1).astype(dtype)
        return jnp.einsum("BHTD,BSD->BHTS", for_i_BHTD, for_j_BSD, preferred_element_type=jnp.float32)

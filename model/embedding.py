"""A vector for each token."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Embedding(nn.Module):
    vocab_size: int
    size: int
    can_freeze: bool = False

    @nn.compact
    def __call__(self) -> jax.Array:
        """The table. After scaling by √size, a token's vector is of the same size as its sinusoids."""
        start, shape = nn.initializers.normal(self.size**-0.5), (self.vocab_size, self.size)
        if not self.can_freeze:
            return self.param("embedding", start, shape, jnp.float32)
        # Under this name, weight decay leaves the table alone.
        table_VE = self.param("vectors", start, shape, jnp.float32)
        is_frozen_V = self.param("frozen", nn.initializers.zeros, shape[:1], jnp.float32) > 0
        return jnp.where(is_frozen_V[:, None], jax.lax.stop_gradient(table_VE), table_VE)

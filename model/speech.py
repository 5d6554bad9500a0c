"""The Transformer over speech, behind convolutional subsampling (Dong et al., 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.linear import Linear
from model.sequences import Sequences
from model.transformer import Transformer

FRAMES = 4  # In one position of a source, which is [B, S, FRAMES, mels].


class Subsampling(nn.Module):
    """Two convolutions over time, each of size 3 and stride 2. Neither reads the clip before it in a packed row."""

    width: int

    @nn.compact
    def __call__(self, x_BSFD: jax.Array, positions_BS: jax.Array) -> jax.Array:
        for index in range(2):
            even, odd = x_BSFD[:, :, ::2], x_BSFD[:, :, 1::2]
            last_before = jnp.where(positions_BS[..., None, None] > 0, jnp.roll(odd[:, :, -1:], 1, axis=1), 0)
            windows = jnp.concatenate([jnp.concatenate([last_before, odd[:, :, :-1]], axis=2), even, odd], axis=-1)
            x_BSFD = nn.gelu(Linear(self.width, name=f"convolution_{index}")(windows))
        return Linear(self.width, name="projection")(x_BSFD[:, :, 0])


class SpeechTransformer(Transformer):
    table_roles = ("target", "output")

    def setup(self) -> None:
        super().setup()
        self.subsampling = Subsampling(self.config.width)

    def embed_source(self, source: Sequences) -> jax.Array:
        return self.subsampling(source.tokens.astype(self.compute.dtype), source.positions)

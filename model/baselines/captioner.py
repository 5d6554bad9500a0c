"""A convolutional encoder into the recurrent decoder: Vinyals et al. (2015), or with attention Xu et al. (2015)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.baselines import CaptionerConfig
from model.baselines.alignment import Annotations
from model.baselines.recurrent_decoder import Hidden
from model.baselines.seq2seq import WithRecurrentDecoder
from model.dropout import Noise, dropout
from model.linear import Linear
from model.pixels import centred, tiled
from model.sequences import Sequences


class ConvolutionalEncoder(nn.Module):
    config: CaptionerConfig

    @nn.compact
    def __call__(self, x_BYXD: jax.Array) -> jax.Array:
        """A vector for each place of a coarse grid. Each has its place added, which convolutions cannot tell."""
        config = self.config
        for index in range(config.encoder_layers):
            # 4 x 4 with stride 2 is 2 x 2 over squares of four. A CPU is slow at the gradient of a stride.
            padded = jnp.pad(x_BYXD, ((0, 0), *((1, 1 + size % 2) for size in x_BYXD.shape[1:3]), (0, 0)))
            squares = jax.lax.collapse(tiled(padded, 2), 3)
            shifted = [squares[:, y, x] for y in (slice(-1), slice(1, None)) for x in (slice(-1), slice(1, None))]
            filters = min(config.filters * 2**index, config.width)
            x_BYXD = Linear(filters, name=f"convolution_{index}")(jnp.concatenate(shifted, axis=-1))
            x_BYXD = nn.relu(nn.LayerNorm(dtype=x_BYXD.dtype, name=f"norm_{index}")(x_BYXD))
        x_BSD = jax.lax.collapse(x_BYXD, 1, 3)
        places_SD = self.param("places", nn.initializers.normal(0.5), x_BSD.shape[1:])
        return nn.relu(Linear(config.width, name="projection")(x_BSD + places_SD.astype(x_BSD.dtype)))


class Captioner(WithRecurrentDecoder):
    """A row's source is one image, [B, Y, X, C], with padding below its `lengths.source` rows of pixels."""

    config: CaptionerConfig

    def setup(self) -> None:
        super().setup()
        self.encoder = ConvolutionalEncoder(self.config)

    def encode(self, source: Sequences, segments_BT: jax.Array, noise: Noise | None) -> tuple[Annotations, Hidden]:
        pixels_BYXC = centred(source.tokens[:, : self.lengths.source], self.compute.dtype)
        values_BSD = dropout(self.encoder(pixels_BYXC), noise, self.encoder.path)
        ones_BS = jnp.ones(values_BSD.shape[:2], jnp.int32)
        annotations = Annotations(values_BSD, self.decoder.keys(values_BSD), ones_BS.cumsum(axis=1) - 1, ones_BS)
        initial = self.decoder.initial(values_BSD.mean(axis=1, keepdims=True))
        return annotations, jax.tree.map(lambda x: x.repeat(segments_BT.shape[1], axis=1), initial)

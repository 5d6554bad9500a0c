"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al., 2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.schema import TransformerConfig
from model.compute import Compute
from model.decoder import Decoder, DecoderState, Encoded
from model.dropout import Noise
from model.encoder import Encoder
from model.positions import make_position
from model.positions.base import Site
from model.sequences import Sequences


class Transformer(nn.Module):
    config: TransformerConfig
    vocab_size: int
    trained_length: int
    compute: Compute = Compute()

    def setup(self) -> None:
        config = self.config
        # Section 3.4. After scaling by √width, a token's vector is of the same size as its sinusoids.
        names = ["embedding"] if config.tie_embeddings else ["source_embedding", "target_embedding", "output_embedding"]
        start = nn.initializers.normal(config.width**-0.5)
        tables = [nn.Embed(self.vocab_size, config.width, embedding_init=start, name=name) for name in names]
        self.tables = tables * 3 if config.tie_embeddings else tables
        self.encoder = Encoder(config, self.compute, config.encoder_layers, *self._position(causal=False))
        self.decoder = Decoder(config, self.compute, config.decoder_layers, *self._position(causal=True))

    def __call__(self, source: Sequences, target: Sequences, noise: Noise | None = None) -> jax.Array:
        """Logits [B, T, V] for the token after each of `target`, which the caller has shifted right."""
        x_BTD = self._embed(self.tables[1], target.tokens)
        x_BTD = self.decoder(x_BTD, target.positions, target.segments, self.encode(source, noise), noise)
        # Logits are training's largest array, so it leaves them in the compute type. Scores need float32.
        return self._logits(x_BTD, jnp.float32 if noise is None else x_BTD.dtype)

    def encode(self, source: Sequences, noise: Noise | None = None) -> Encoded:
        x_BSD = self.encoder(self._embed(self.tables[0], source.tokens), source.positions, source.segments, noise)
        return self.decoder.read_source(x_BSD, source.positions, source.segments)

    def start(self, source: Sequences, hypotheses: int, length: int) -> DecoderState:
        return self.decoder.start(self.encode(source), hypotheses, length)

    def extend(
        self, state: DecoderState, tokens_BN: jax.Array, parents_BN: jax.Array
    ) -> tuple[jax.Array, DecoderState]:
        x_BND, state = self.decoder.extend(state, self._embed(self.tables[1], tokens_BN), parents_BN)
        return self._logits(x_BND, jnp.float32), state

    @nn.nowrap
    def max_lengths(self) -> tuple[int | None, int | None]:
        """The longest source and target that the positional encodings can represent."""
        source, target = (make_position(*self._position(causal), parent=None) for causal in (False, True))
        return source.max_length, target.max_length

    def _embed(self, table: nn.Embed, tokens: jax.Array) -> jax.Array:
        return table(tokens) * (self.config.width**0.5 if self.config.scale_embeddings else 1.0)

    def _logits(self, x_BTD: jax.Array, dtype: jax.typing.DTypeLike) -> jax.Array:
        table_VD = self.tables[2].embedding.astype(x_BTD.dtype)
        return jnp.einsum("BTD,VD->BTV", x_BTD, table_VD, preferred_element_type=dtype)

    @nn.nowrap
    def _position(self, causal: bool) -> tuple[str, Site]:
        config = self.config
        spec = config.position if causal else config.encoder_position or config.position
        return spec, Site(config.width, config.heads, config.d_k, config.d_v, causal, self.trained_length)

"""What the models made of the Transformer's blocks share: their stacks' positional encodings, and a decoder."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import AttentionConfig, BlockConfig, DecoderConfig
from model.cached_decoder import CachedDecoder, DecoderState
from model.encoding import Encoding, NeedsCausalMask, make_encoding
from model.family import Family
from model.linear import Linear
from model.positions.base import Site
from model.token_model import TokenModel


class WithPositions(Family):
    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        """Each stack's positional encoding, by the stack's name."""
        raise NotImplementedError

    @nn.nowrap
    def make_encoding(
        self, c: BlockConfig, spec: str, layers: int, causal: bool, *lengths: int, original: int = 0
    ) -> Encoding:
        site = Site(c.width, c.heads, c.key_heads, c.d_k, c.d_v, layers, causal, *lengths)
        site = dataclasses.replace(site, original_length=original)
        try:
            return make_encoding(spec, site, self.own_positions)
        except NeedsCausalMask:
            setting = "model.encoder_position" if hasattr(c, "encoder_position") else "model.position"
            raise NeedsCausalMask(spec, setting) from None

    @nn.nowrap
    def constrain(self, params: Any) -> Any:
        """Clamps the parameters for which a positional encoding declares limits."""
        limits = {stack: encoding.position.limits for stack, encoding in self.encodings().items()}

        def clamp(path: tuple[Any, ...], x: jax.Array) -> jax.Array:
            stack, name = path[0].key, path[-1].key
            is_limited = name in limits.get(stack, ()) and path[1].key.startswith("position_")
            return jnp.clip(x, *limits[stack][name]) if is_limited else x

        return jax.tree.map_with_path(clamp, params)


class AttentionModel(TokenModel, WithPositions):
    config: AttentionConfig

    has_output_bias = False

    def setup(self) -> None:
        super().setup()
        self.from_embedding = Linear(self.config.width)

    def embed(self, role: str, tokens: jax.Array) -> jax.Array:
        config = self.config
        is_scaled = config.scale_embeddings and not config.word_vectors  # Those come with elements of about unit size.
        x = super().embed(role, tokens) * (config.d_embedding**0.5 if is_scaled else 1.0)
        return x if x.shape[-1] == config.width else self.from_embedding(x)


class WithDecoder(AttentionModel):
    config: DecoderConfig

    def setup(self) -> None:
        super().setup()
        self.decoder = CachedDecoder(self.config, self.compute, self.encodings()["decoder"])

    def extend(
        self, state: DecoderState, tokens_BN: jax.Array, parents_BN: jax.Array
    ) -> tuple[jax.Array, DecoderState]:
        x_BND, state = self.decoder.extend(state, self.embed("target", tokens_BN), parents_BN)
        return self.logits(x_BND), state

"""A decoder without an encoder, as in GPT (Radford et al., 2018). A source, if there is one, precedes its target."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.attention_model import WithDecoder
from model.cached_decoder import DecoderState
from model.encoding import Encoding
from model.positions.remapping import Draw
from model.sequences import Sequences, join
from model.stack import Chance


class DecoderOnly(WithDecoder):
    def outputs(self, source: Sequences | None, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        text, slots_BT = (target, None) if source is None else join(source, target)
        x_BTD, _ = self.decoder(self.embed("target", text.tokens), text.positions, text.segments, None, chance)
        return x_BTD if slots_BT is None else jnp.take_along_axis(x_BTD, slots_BT[..., None], axis=1), carry

    def start(
        self, source: Sequences, hypotheses: int, length: int, draw: Draw | None = None, free: int | None = None
    ) -> DecoderState:
        return self.decoder.start(
            self.embed("target", source.tokens), source.segments, None, hypotheses, length, draw, free
        )

    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        config, (source, target, allowed, original) = self.config, self.lengths
        both = allowed * (2 if source else 1)
        return {
            "decoder": self.make_encoding(
                config, config.position, config.decoder_layers, True, source + target, both, original=sum(original)
            )
        }

    @nn.nowrap
    def max_lengths(self) -> tuple[float, float, float]:
        limit = self.encodings()["decoder"].max_length
        return limit - 1, limit, limit

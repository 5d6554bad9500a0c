"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al., 2017)."""

from typing import Any, ClassVar

import flax.linen as nn
import jax

from configs.models import TransformerConfig
from model.attention_model import WithDecoder
from model.cached_decoder import DecoderState
from model.decoder import Encoded
from model.encoder import Encoder
from model.encoding import Encoding
from model.positions.remapping import Draw
from model.sequences import Sequences
from model.stack import Chance


class Transformer(WithDecoder):
    config: TransformerConfig

    table_roles: ClassVar[tuple[str, ...]] = ("source", "target", "output")

    def setup(self) -> None:
        super().setup()
        self.encoder = Encoder(self.config, self.compute, self.encodings()["encoder"])

    def outputs(self, source: Sequences, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        x_BTD = self.embed("target", target.tokens)
        return self.decoder(x_BTD, target.positions, target.segments, self.encode(source, chance), chance)[0], carry

    def encode(self, source: Sequences, chance: Chance = None) -> Encoded:
        x_BSD = self.encoder(self.embed_source(source), source.positions, source.segments, chance)
        return self.decoder.read_source(x_BSD, source.segments)

    def embed_source(self, source: Sequences) -> jax.Array:
        return self.embed("source", source.tokens)

    def start(
        self, source: Sequences, hypotheses: int, length: int, draw: Draw | None = None, free: int | None = None
    ) -> DecoderState:
        nothing_BT = source.segments[:, :0]
        return self.decoder.start(nothing_BT, nothing_BT, self.encode(source, draw), hypotheses, length, draw, free)

    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        config, (source, target, allowed, original) = self.config, self.lengths
        encoders = config.encoder_position or config.position
        return {
            "decoder": self.make_encoding(
                config, config.position, config.decoder_layers, True, target, allowed, original=original[1]
            ),
            "encoder": self.make_encoding(
                config, encoders, config.encoder_layers, False, source, allowed, original=original[0]
            ),
        }

    @nn.nowrap
    def max_lengths(self) -> tuple[float, float, float]:
        source, target = (self.encodings()[stack].max_length for stack in ("encoder", "decoder"))
        return source, target, source + target

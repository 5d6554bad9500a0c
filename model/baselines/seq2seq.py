"""Recurrent translation: an encoder, and a decoder that sees its output as one vector or through attention."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from configs.baselines import RecurrentDecoderConfig, Seq2SeqConfig
from model.baselines.alignment import Annotations
from model.baselines.carrying import inherited
from model.baselines.recurrent_decoder import Hidden, RecurrentDecoder
from model.baselines.recurrent_encoder import RecurrentEncoder
from model.dropout import Noise, dropout, noise_in
from model.positions.remapping import Draw
from model.sequences import Sequences, segment_mask
from model.stack import Chance
from model.token_model import TokenModel


class Seq2SeqState(NamedTuple):
    source: Annotations  # Once for a row, whatever the beam.
    hidden: Hidden
    position_B1N: jax.Array


class WithRecurrentDecoder(TokenModel):
    config: RecurrentDecoderConfig

    is_sequential = True

    def setup(self) -> None:
        super().setup()
        self.decoder = RecurrentDecoder(self.config, self.compute)

    def embed(self, role: str, tokens: jax.Array) -> jax.Array:
        return super().embed(role, tokens).astype(self.compute.dtype)

    def encode(self, source: Sequences, segments_BT: jax.Array, noise: Noise | None) -> tuple[Annotations, Hidden]:
        """The annotations, and for each of `segments` the state that its own source gives the decoder."""
        raise NotImplementedError

    def outputs(self, source: Sequences, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        noise = noise_in(chance)
        annotations, initial = self.encode(source, target.segments, noise)
        hidden = jax.tree.map(lambda x: jnp.zeros_like(x[:, :1]), initial)
        y_BTE = dropout(self.embed("target", target.tokens), noise, self.path)
        y_BT1E, target, initial = jax.tree.map(lambda x: x[:, :, None], (y_BTE, target, initial))
        return self.decoder(y_BT1E, target.positions, target.segments, annotations, hidden, initial, noise)[0][
            :, :, 0
        ], carry

    def start(
        self, source: Sequences, hypotheses: int, length: int, draw: Draw | None = None, free: int | None = None
    ) -> Seq2SeqState:
        ones_BN = jnp.ones((len(source.tokens), hypotheses), jnp.int32)
        return Seq2SeqState(*self.encode(source, ones_BN, None), 0 * ones_BN[:, None])

    def extend(
        self, state: Seq2SeqState, tokens_BN: jax.Array, parents_BN: jax.Array
    ) -> tuple[jax.Array, Seq2SeqState]:
        source, hidden, position_B1N = state
        y_B1NE, segment_B1N = self.embed("target", tokens_BN[:, None]), jnp.ones_like(position_B1N)
        x_B1ND, hidden = self.decoder(y_B1NE, position_B1N, segment_B1N, source, inherited(hidden, parents_BN))
        return self.logits(x_B1ND[:, 0]), Seq2SeqState(source, hidden, position_B1N + 1)


class Seq2Seq(WithRecurrentDecoder):
    config: Seq2SeqConfig

    table_roles = ("source", "target", "output")

    def setup(self) -> None:
        super().setup()
        self.encoder = RecurrentEncoder(self.config, self.compute)

    def encode(self, source: Sequences, segments_BT: jax.Array, noise: Noise | None) -> tuple[Annotations, Hidden]:
        values_BSD, ends_BSD = self.encoder(self.embed("source", source.tokens), source.segments, noise)
        summary_BTD = segment_mask(segments_BT, source.segments).astype(ends_BSD.dtype) @ ends_BSD
        annotations = Annotations(values_BSD, self.decoder.keys(values_BSD), source.positions, source.segments)
        return annotations, self.decoder.initial(summary_BTD)

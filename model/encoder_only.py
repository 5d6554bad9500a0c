"""An encoder without a decoder, and its heads: BERT (Devlin et al., 2019). A head has parameters only if it is used."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import EncoderConfig
from model.attention_model import AttentionModel
from model.block import ACTIVATIONS, make_norm
from model.compute import Compute
from model.dropout import dropout, noise_in
from model.embedding import Embedding
from model.encoder import Encoder
from model.encoding import Encoding
from model.kernels.chunked_loss import Layer
from model.linear import Linear
from model.sequences import Sequences
from model.stack import Chance

HEAD_GAIN = 0.1  # A new head starts by saying little, so that its first gradients do not wreck trained weights.


class WordHead(nn.Module):
    config: EncoderConfig
    compute: Compute
    vocab_size: int

    def setup(self) -> None:
        self.transform, self.norm = Linear(self.config.d_embedding), make_norm(self.config, self.compute)
        self.bias_V = self.param("output_bias", nn.initializers.zeros, self.vocab_size)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(ACTIVATIONS[self.config.activation](self.transform(x)))


class EncoderOnly(AttentionModel):
    """`logits` is the head that predicts words."""

    config: EncoderConfig

    table_roles = ("source", "output")

    def setup(self) -> None:
        super().setup()
        self.parts = Embedding(2, self.config.width)
        self.encoder = Encoder(self.config, self.compute, self.encodings()["encoder"], normalizes_input=True)
        self.word_head = WordHead(self.config, self.compute, self.vocab_size)
        self.pooler, self.classifier = Linear(self.config.width), Linear(self.classes, HEAD_GAIN)
        self.next_sentence, self.span = Linear(2, HEAD_GAIN), Linear(2, HEAD_GAIN)

    def __call__(self, text: Sequences, is_second_BT: jax.Array | None = None, chance: Chance = None) -> jax.Array:  # type: ignore[override]
        """A vector for each token. `is_second` marks those of a pair's second text."""
        first_D, second_D = self.parts()
        part = first_D if is_second_BT is None else jnp.where(is_second_BT[..., None], second_D, first_D)
        return self.encoder(self.embed("source", text.tokens) + part, text.positions, text.segments, chance)

    def class_logits(self, first: jax.Array, chance: Chance = None) -> jax.Array:
        """From the vector of a sequence's first token."""
        return self.classifier(dropout(nn.tanh(self.pooler(first)), noise_in(chance), self.pooler.path))

    def next_sentence_logits(self, first: jax.Array) -> jax.Array:
        """That the second text follows the first, and that it does not."""
        return self.next_sentence(nn.tanh(self.pooler(first)))

    def span_logits(self, x_BTD: jax.Array) -> jax.Array:
        """That an answer starts at each token, and that it ends there."""
        return self.span(x_BTD)

    @nn.nowrap
    def for_softmax(self, x: jax.Array) -> jax.Array:
        return super().for_softmax(self.word_head(x))

    @nn.nowrap
    def output_layer(self) -> Layer:
        return self.tables["output"](), self.word_head.bias_V

    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        config, (source, _, allowed, original) = self.config, self.lengths
        return {
            "encoder": self.make_encoding(
                config, config.position, config.encoder_layers, False, source, allowed, original=original[0]
            )
        }

    @nn.nowrap
    def max_lengths(self) -> tuple[float, float, float]:
        return self.encodings()["encoder"].max_length, math.inf, math.inf

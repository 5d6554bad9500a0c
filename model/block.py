"""One layer of either stack: sections 3.1 and 3.3 of Vaswani et al. (2017)."""

from typing import NamedTuple

import flax.linen as nn
import jax

from configs.schema import TransformerConfig
from model.attention import MultiHeadAttention
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels.relu import relu
from model.linear import Linear
from model.positions.base import Position


class Source(NamedTuple):
    """What a block cross-attends to."""

    memory: Memory
    mask_BTS: jax.Array


def layer_norm(compute: Compute) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, dtype=compute.dtype)


class FeedForward(nn.Module):
    """max(0, x W_1 + b_1) W_2 + b_2, equation 2."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, x_BTD: jax.Array) -> jax.Array:
        hidden_BTF = relu(Linear(self.config.mlp_width, name="hidden")(x_BTD))
        return Linear(self.config.width, name="output")(hidden_BTF)


class Residual(nn.Module):
    """Post-norm is the paper's LayerNorm(x + Dropout(Sublayer(x))). Pre-norm is x + Dropout(Sublayer(LayerNorm(x)))."""

    config: TransformerConfig
    compute: Compute

    def setup(self) -> None:
        self.norm = layer_norm(self.compute)

    def read(self, x_BTD: jax.Array) -> jax.Array:
        """The sublayer's input."""
        return self.norm(x_BTD) if self.config.norm == "pre" else x_BTD

    def add(self, x_BTD: jax.Array, output_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        """The stream with the sublayer's output added."""
        x_BTD += dropout(output_BTD, noise, self.path)
        return x_BTD if self.config.norm == "pre" else self.norm(x_BTD)


class Block(nn.Module):
    """Self-attention, cross-attention if there is a source, and the MLP, each inside a residual connection."""

    config: TransformerConfig
    compute: Compute

    def setup(self) -> None:
        self.self_attention = MultiHeadAttention(self.config, self.compute)
        self.self_attention_residual = Residual(self.config, self.compute)
        self.cross_attention = MultiHeadAttention(self.config, self.compute)
        self.cross_attention_residual = Residual(self.config, self.compute)
        self.mlp = FeedForward(self.config)
        self.mlp_residual = Residual(self.config, self.compute)

    def __call__(
        self,
        x_BTD: jax.Array,
        positions_BT: jax.Array,
        mask_BTS: jax.Array,
        encoding: Position,
        noise: Noise | None,
        source: Source | None = None,
        cache: Cache | None = None,
    ) -> tuple[jax.Array, Cache | None]:
        y = self.self_attention_residual.read(x_BTD)
        memory = self.self_attention.memory(y, positions_BT)
        y, cache = self.self_attention(y, positions_BT, memory, mask_BTS, noise, encoding, cache)
        x_BTD = self.self_attention_residual.add(x_BTD, y, noise)

        if source is not None:
            y = self.cross_attention_residual.read(x_BTD)
            y, _ = self.cross_attention(y, positions_BT, source.memory, source.mask_BTS, noise)
            x_BTD = self.cross_attention_residual.add(x_BTD, y, noise)

        y = self.mlp(self.mlp_residual.read(x_BTD))
        return self.mlp_residual.add(x_BTD, y, noise), cache

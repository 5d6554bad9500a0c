"""One layer of either stack: sections 3.1 and 3.3 of Vaswani et al. (2017)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import BlockConfig
from model.attention import MultiHeadAttention
from model.cache import Cache, Memory
from model.compute import Compute
from model.dropout import Noise, dropout
from model.kernels.relu import relu
from model.linear import Linear
from model.placement import Placement
from model.sequences import Mask


def gelu(x: jax.Array) -> jax.Array:
    """x Φ(x) (Hendrycks and Gimpel, 2016). `nn.gelu` takes erfc, which costs more than erf."""
    return (x * (1 + jax.lax.erf(x.astype(jnp.float32) * 0.5**0.5)) / 2).astype(x.dtype)


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": relu,
    "gelu": gelu,
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
    "swiglu": nn.silu,
    "geglu": functools.partial(nn.gelu, approximate=True),
}


class Source(NamedTuple):
    """What a block cross-attends to."""

    memory: Memory
    mask: Mask


def make_norm(config: BlockConfig, compute: Compute, name: str | None = None) -> nn.Module:
    kind = nn.RMSNorm if config.norm_type == "rms" else nn.LayerNorm
    return kind(epsilon=config.norm_epsilon, dtype=compute.dtype, name=name)


class FeedForward(nn.Module):
    """max(0, x W_1 + b_1) W_2 + b_2, equation 2; or that with GELU; or a gated unit (Shazeer, 2020)."""

    config: BlockConfig

    @nn.compact
    def __call__(self, x_BTD: jax.Array) -> jax.Array:
        hidden_BTF, activate = Linear(self.config.mlp_width, name="hidden")(x_BTD), ACTIVATIONS[self.config.activation]
        if self.config.activation.endswith("glu"):
            hidden_BTF *= activate(Linear(self.config.mlp_width, name="gate")(x_BTD))
        else:
            hidden_BTF = activate(hidden_BTF)
        return Linear(self.config.width, name="output")(hidden_BTF)


class Residual(nn.Module):
    """Post-norm is the paper's LayerNorm(x + Dropout(Sublayer(x))). Pre-norm is x + Dropout(Sublayer(LayerNorm(x)))."""

    config: BlockConfig
    compute: Compute

    def setup(self) -> None:
        self.norm = make_norm(self.config, self.compute)

    def read(self, x_BTD: jax.Array) -> jax.Array:
        """The sublayer's input."""
        return self.norm(x_BTD) if self.config.norm == "pre" else x_BTD

    def add(self, x_BTD: jax.Array, output_BTD: jax.Array, noise: Noise | None) -> jax.Array:
        """The stream with the sublayer's output added."""
        x_BTD += dropout(output_BTD, noise, self.path)
        return x_BTD if self.config.norm == "pre" else self.norm(x_BTD)


class Block(nn.Module):
    """Self-attention, cross-attention if there is a source, and the MLP, each inside a residual connection."""

    config: BlockConfig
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
        mask: Mask,
        place: Placement,
        noise: Noise | None,
        source: Source | None = None,
        cache: Cache | None = None,
    ) -> tuple[jax.Array, Memory]:
        y = self.self_attention_residual.read(x_BTD)
        y, memory = self.self_attention.self_attend(y, mask, noise, place, cache)
        x_BTD = self.self_attention_residual.add(x_BTD, y, noise)

        if source is not None:
            y = self.cross_attention_residual.read(x_BTD)
            y = self.cross_attention.cross_attend(y, source.memory, source.mask, noise)
            x_BTD = self.cross_attention_residual.add(x_BTD, y, noise)

        y = self.mlp(self.mlp_residual.read(x_BTD))
        return self.mlp_residual.add(x_BTD, y, noise), memory

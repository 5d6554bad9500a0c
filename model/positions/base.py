"""The hooks through which a positional encoding acts. Each does nothing until a subclass overrides it.

In the formulas of this package, i is a query's position, j a key's, r = j - i, n = |r|, d the key size, s = 1 / √d.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from configs.errors import UserError


@dataclasses.dataclass(frozen=True)
class Site:
    """The stack that an encoding serves."""

    width: int
    heads: int
    key_heads: int  # Fewer than `heads` under grouped-query attention.
    key_size: int
    value_size: int
    layers: int
    causal: bool
    trained_length: int  # The longest sequence in training.
    max_length: int  # The longest that the data settings allow.
    side: int = 0  # In an image, a sequence is a square of this side, row by row.
    original_length: int = 0  # The trained length of a parent whose positions this run stretches.


class Content(NamedTuple):
    """What a score term may read besides positions."""

    query_BHTK: jax.Array
    key_BHSK: jax.Array
    mask_BTS: jax.Array
    layer: int
    # Sums of `Position.running_term` from the start of the sequence, up to and including each token.
    query_sums_BTF: Any = None
    key_sums_BSF: Any = None

    def logits(self) -> jax.Array:
        """s q·k, as float32 [B, H, T, S]."""
        scores = jnp.einsum("BHTK,BHSK->BHTS", self.query_BHTK, self.key_BHSK, preferred_element_type=jnp.float32)
        return scores * self.query_BHTK.shape[-1] ** -0.5


class Position(nn.Module):
    """The base of every positional encoding. A subclass's fields are its settings.

    Positions are int32 and restart at 0 in each packed sequence. All hooks but `embed` act in self-attention only.
    """

    site: Site

    # Whether the layers of a stack share one set of parameters.
    layer_shared: ClassVar[bool] = True
    # Whether it needs a causal mask, and so cannot serve an encoder.
    causal_only: ClassVar[bool] = False
    # Whether adding one number to all positions changes nothing. A bias is then evaluated once for each offset.
    shift_invariant: ClassVar[bool] = False
    # Parameters, by name, that are clamped to (lowest, highest) after each update.
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    # Settings that may differ from training when a run is loaded.
    adjustable: ClassVar[tuple[str, ...]] = ()
    # The setting that `max_length` equals, if there is one. Messages about long inputs name it.
    length_setting: ClassVar[str] = ""

    @nn.nowrap
    def check(self) -> None:
        """Refuses bad settings, through `require`."""

    @property
    def max_length(self) -> int | None:
        """How many positions can be represented, if there is a limit."""
        return None

    @property
    def needs_weights(self) -> bool:
        """Whether attention must form its scores and weights, which a fused kernel never does."""
        return type(self).value is not Position.value

    @property
    def has_score_hook(self) -> bool:
        return type(self).score is not Position.score

    def embed(self, x_BTD: jax.Array, positions_BT: jax.Array) -> jax.Array:
        """Transforms the stack's input."""
        return x_BTD

    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Transforms queries and keys, before the keys are cached. They may become wider; s stays as it was."""
        return query_BHTK, key_BHTK

    def running_term(self, x_BTD: jax.Array) -> jax.Array | None:
        """A [B, T, F] term for each token. Its sums along each sequence are cached, and `score` gets them."""
        return None

    def bias_params(self) -> Any:
        """The arrays that `bias` reads."""
        return None

    def bias(
        self, params: Any, query_position: jax.Array, key_position: jax.Array, head: jax.Array
    ) -> jax.Array | None:
        """A term added to the scaled scores. It is elementwise, so that a kernel can evaluate it tile by tile."""
        return None

    def score(self, query_positions_BT: jax.Array, key_positions_BS: jax.Array, content: Content) -> jax.Array | None:
        """A [B, H, T, S] term, added to the scaled scores, that depends on content."""
        return None

    def value(
        self, weights_BHTS: jax.Array, query_positions_BT: jax.Array, key_positions_BS: jax.Array
    ) -> jax.Array | None:
        """A [B, H, T, V] term added to the attention's output."""
        return None


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


def frequencies(size: int, base: float = 10_000.0) -> np.ndarray:
    """ω_m = base^(-2m / size), one for each pair of channels."""
    return base ** (-np.arange(0, size, 2) / size)


def angles(positions: jax.Array, rates: np.ndarray) -> jax.Array:
    """Each position times each rate. In float32, because bfloat16 cannot tell position 256 from 257."""
    return positions[..., None].astype(jnp.float32) * rates.astype(np.float32)

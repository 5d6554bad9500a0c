"""The hooks through which a positional encoding acts. Each does nothing until a subclass overrides it."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax


@dataclasses.dataclass(frozen=True)
class Site:
    """The stack that an encoding serves."""

    width: int
    heads: int
    key_size: int
    value_size: int
    causal: bool
    trained_length: int


class Content(NamedTuple):
    """What a score term may read besides positions."""

    query_BHTK: jax.Array
    key_BHSK: jax.Array
    mask_BTS: jax.Array


class Position(nn.Module):
    """No positional encoding, and the base of every other. A subclass's fields are its settings.

    Positions are int32 and restart at 0 in each packed sequence. All hooks but `embed` act in self-attention only.
    """

    site: Site

    # Whether the layers of a stack share one set of parameters.
    layer_shared: ClassVar[bool] = True

    @property
    def max_length(self) -> int | None:
        """How many positions can be represented, if there is a limit."""
        return None

    def embed(self, x_BTD: jax.Array, positions_BT: jax.Array) -> jax.Array:
        """Transforms the stack's input."""
        return x_BTD

    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Transforms queries and keys, before the keys are cached."""
        return query_BHTK, key_BHTK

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

    @property
    def reads_weights(self) -> bool:
        """Whether attention must form its weights, which a fused kernel never does."""
        return type(self).value is not Position.value

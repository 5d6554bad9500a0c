"""Decoding for a language model that sums up the text so far in a carry of fixed size."""

from typing import Any

import jax
import jax.numpy as jnp

from model.family import Family
from model.positions.remapping import Draw
from model.sequences import Sequences


class Carrying(Family):
    """A row goes on from its carry, until position 0 begins a new sequence."""

    def outputs(self, source: Any, target: Sequences, chance: Any, carry: Any) -> tuple[jax.Array, Any]:
        """What predicts the token after each of `target`, and the carry after each row's last real token."""
        raise NotImplementedError

    def logits(self, outputs: jax.Array) -> jax.Array:
        raise NotImplementedError

    def start(
        self, source: Sequences, hypotheses: int, length: int, draw: Draw | None = None, free: int | None = None
    ) -> Any:
        _, carry = self.outputs(None, source, None, self.blank(len(source.tokens)))
        return jax.tree.map(lambda x: x[:, None].repeat(hypotheses, axis=1), carry)

    def extend(self, state: Any, tokens_BN: jax.Array, parents_BN: jax.Array) -> tuple[jax.Array, Any]:
        # Each hypothesis is a row of its own, with one more token.
        carry = jax.tree.map(lambda x: x.reshape(tokens_BN.size, *x.shape[2:]), inherited(state, parents_BN))
        ones = jnp.ones((tokens_BN.size, 1), jnp.int32)
        outputs, carry = self.outputs(None, Sequences(tokens_BN.reshape(-1, 1), ones, ones), None, carry)
        return jax.tree.map(lambda x: x.reshape(*tokens_BN.shape, *x.shape[1:]), (self.logits(outputs)[:, 0], carry))


def inherited(state: Any, parents_BN: jax.Array) -> Any:
    """Each hypothesis's parent's state, from arrays of [B, N, ...]."""
    return jax.tree.map(lambda x: jnp.take_along_axis(x, parents_BN[..., None], axis=1), state)

"""Recurrent cells, with PyTorch's order of gates. Each gets W x + b and U h, and gives a state that starts with h."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, tanh

State = tuple[jax.Array, ...]


def rnn(from_input: jax.Array, from_state: jax.Array, state: State, bias: Any) -> State:
    """Elman (1990)."""
    return (tanh(from_input + from_state),)


def lstm(from_input: jax.Array, from_state: jax.Array, state: State, bias: Any) -> State:
    """Hochreiter and Schmidhuber (1997), with the forget gate of Gers et al. (2000)."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(from_input + from_state, 4, axis=-1)
    c = sigmoid(forget_gate) * state[1] + sigmoid(input_gate) * tanh(candidate)
    return sigmoid(output_gate) * tanh(c), c


def gru(from_input: jax.Array, from_state: jax.Array, state: State, bias: jax.Array) -> State:
    """Cho et al. (2014). The reset gate comes after U h, as in PyTorch, so that a step has one product."""
    (x_r, x_z, x_n), (h_r, h_z, h_n) = jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1)
    reset, update = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    return ((1 - update) * tanh(x_n + reset * (h_n + bias)) + update * state[0],)


class Cell(NamedTuple):
    update: Callable[[jax.Array, jax.Array, State, Any], State]
    gates: int
    states: int
    has_bias: bool = False  # One that cannot be merged into the input's.

    def blank(self, *shape: int) -> State:
        """States are float32 in any precision, because they add up small changes over many steps."""
        return (jnp.zeros(shape, jnp.float32),) * self.states


CELLS = {"rnn": Cell(rnn, 1, 1), "lstm": Cell(lstm, 4, 2), "gru": Cell(gru, 3, 1, has_bias=True)}

"""One recurrent layer over rows of packed sequences."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from model.baselines.cells import Cell, State
from model.compute import Compute
from model.kernels.recurrence import Matrices, Step, Times, plain_recurrence, recurrence
from model.linear import Linear, xavier


class Matrix(nn.Module):
    """Weights that are used inside a loop over time, and so are handed to it as an array."""

    shape: tuple[int, int]

    @nn.compact
    def __call__(self) -> jax.Array:
        return self.param("kernel", xavier(), self.shape, jnp.float32)


class Layer(nn.Module):
    cell: Cell
    width: int
    compute: Compute

    def setup(self) -> None:
        self.input = Linear(self.cell.gates * self.width)
        self.recurrent = Matrix((self.width, self.cell.gates * self.width))
        self.bias = self.param("bias", nn.initializers.zeros, self.width) if self.cell.has_bias else None

    def __call__(
        self, x_BTD: jax.Array, begins_BT: jax.Array, state: State, real_BT: jax.Array | None = None
    ) -> tuple[jax.Array, State]:
        """Every h, and the last state. The state is zeroed where a sequence begins, and kept where none is real."""
        step, matrices = functools.partial(_step, self.cell), {"U": self.recurrent()}
        # W x + b needs no state, so it is one large product before the loop.
        inputs = self.input(x_BTD.swapaxes(0, 1)), begins_BT.T, None if real_BT is None else real_BT.T
        state, h_TBD = over_time(self.compute, step, matrices, self.bias, state, inputs)
        return h_TBD.swapaxes(0, 1).astype(x_BTD.dtype), state


def _step(cell: Cell, times: Times, bias: Any, before: State, inputs: Any) -> tuple[State, jax.Array]:
    from_input_BG, begins_B, real_B = inputs
    state = choose(begins_B, cell.blank(1), before)
    state = advance(cell, from_input_BG, times("U", state[0]), state, bias)
    return state if real_B is None else choose(real_B, state, before), state[0]


def advance(cell: Cell, from_input: jax.Array, from_state: jax.Array, state: State, bias: Any) -> State:
    return cell.update(from_input.astype(jnp.float32), from_state.astype(jnp.float32), state, bias)


def over_time(compute: Compute, step: Step, matrices: Matrices, constants: Any, state: Any, inputs: Any) -> Any:
    matrices = {name: matrix.astype(compute.dtype) for name, matrix in matrices.items()}
    loop: Any = plain_recurrence if compute.attention == "plain" else recurrence
    return loop(step, matrices, constants, state, inputs)


def choose(where: jax.Array, these: Any, others: Any) -> Any:
    """Between two trees of vectors."""
    return jax.tree.map(lambda this, other: jnp.where(where[..., None], this, other), these, others)

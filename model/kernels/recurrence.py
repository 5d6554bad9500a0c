"""A loop over time whose weights get their gradient from one large product after it, not a small one at each step."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Matrices = dict[str, jax.Array]
# (name, x) -> x W. A step may use each matrix once.
Times = Callable[[str, jax.Array], jax.Array]
# (times, constants, state, input) -> (state, output). It must close over no array.
Step = Callable[[Times, Any, Any, Any], tuple[Any, Any]]


def multiplier(matrices: Matrices) -> Times:
    def times(name: str, x: jax.Array) -> jax.Array:
        matrix = matrices[name]
        return (x.reshape(-1, x.shape[-1]).astype(matrix.dtype) @ matrix).reshape(*x.shape[:-1], -1)

    return times


def plain_recurrence(step: Step, matrices: Matrices, constants: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
    """The last state and every output. Time is the first axis of inputs and outputs."""
    return lax.scan(functools.partial(step, multiplier(matrices), constants), state, inputs)


recurrence = jax.custom_vjp(plain_recurrence, nondiff_argnums=(0,))


def _forward(step: Step, matrices: Matrices, constants: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
    """Adds a zero to every product. That zero's gradient is the product's, and W's is then Σ_t x_tᵀ times it."""

    def noting(constants: Any, state: Any, both: tuple[Any, Matrices]) -> tuple[Any, Any]:
        (given, zeros), factors = both, {}

        def times(name: str, x: jax.Array) -> jax.Array:
            assert name not in factors
            factors[name] = x.astype(matrices[name].dtype)
            return multiplier(matrices)(name, x) + zeros.get(name, 0)

        state, output = step(times, constants, state, given)
        return state, (output, factors)

    def loop(zeros: Matrices, constants: Any, state: Any, inputs: Any) -> tuple[Any, Matrices]:
        state, both = lax.scan(functools.partial(noting, constants), state, (inputs, zeros))
        return (state, both[0]), both[1]

    like = jax.eval_shape(loop, {}, constants, state, inputs)[1]
    zeros = {name: jnp.zeros((*x.shape[:-1], matrices[name].shape[1]), x.dtype) for name, x in like.items()}
    result, pull_back, factors = jax.vjp(loop, zeros, constants, state, inputs, has_aux=True)
    return result, (pull_back, factors)


def _backward(step: Step, saved: Any, cotangents: Any) -> tuple[Any, ...]:
    pull_back, factors = saved
    d_products, *rest = pull_back(cotangents)
    factors, d_products = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), (factors, d_products))
    return {name: x.T @ d_products[name] for name, x in factors.items()}, *rest


recurrence.defvjp(_forward, _backward)

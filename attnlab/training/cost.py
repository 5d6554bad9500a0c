"""What a run will cost, from a trace of its loss. Nothing is compiled, and no weight is made."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from attnlab.training.program import Program
from attnlab.training.state import hyperparameters


class Cost(NamedTuple):
    parameters: int
    step_flops: float  # In the matrix products of one update, forward and backward, over all devices.
    bytes: int  # For one member on each device: its state, and all that the backward pass might keep.

    def of_run(self, steps: int) -> dict[str, Any]:
        return {"parameters": self.parameters, "steps": steps, "flops": steps * self.step_flops, "bytes": self.bytes}


def estimate_cost(program: Program) -> Cost:
    task, config = program.task, program.task.config
    like = program.shapes()
    dispatcher = program.dispatcher([config.seed], like)
    _, parts, rows = dispatcher.layout(0)
    part = jax.tree.map(lambda x: x[0, 0, 0, 0], dispatcher.assemble(0, 1).batches)
    keys: Any = np.zeros((rows, 2), np.uint32), np.zeros(2, np.uint32)

    def kept_for_backward(params: Any) -> Any:
        return jax.vjp(lambda p: task.loss(p, (), part, keys, hyperparameters(config))[0]["objective"], params)

    traced = jax.make_jaxpr(kept_for_backward)(like.params)
    # The backward pass makes two products for each of the forward pass.
    flops = 3 * _product_flops(traced.jaxpr) * program.batches.shapes[0][0] / rows
    gradients = [like.params] * (2 if parts > 1 else 1)
    arrays = jax.tree.leaves((like, gradients, traced.out_avals))
    return Cost(like.parameters, flops, sum(x.size * x.dtype.itemsize for x in arrays))


def _product_flops(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * depth * equation.outvars[0].aval.size
        inner = (getattr(value, "jaxpr", value) for value in equation.params.values())
        total += equation.params.get("length", 1) * sum(_product_flops(each) for each in inner if hasattr(each, "eqns"))
    return total

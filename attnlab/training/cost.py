"""What a run costs, from a trace of its loss. Nothing is compiled, and no weight is made."""

import copy
import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from attnlab.training.counting import Counting
from attnlab.training.program import Program, tree_bytes
from attnlab.training.state import hyperparameters


class Cost(NamedTuple):
    parameters: int
    step_flops: float
    bytes: int  # For one member on each device: its state, and all that the backward pass might keep.

    def of_run(self, steps: int) -> dict[str, Any]:
        return {"parameters": self.parameters, "steps": steps, "flops": steps * self.step_flops, "bytes": self.bytes}


def estimate_cost(program: Program | Counting) -> Cost:
    if isinstance(program, Counting):
        return Cost(program.state.parameters, 0, tree_bytes(program.state))
    like = program.shapes
    _, parts, rows = program.dispatcher([0]).layout(0)
    objective = _objective(program, program.task, rows)
    kept = jax.eval_shape(lambda params: jax.vjp(objective, params), like.params)
    arrays = (like, [like.params] * (2 if parts > 1 else 1), kept)
    return Cost(like.parameters, step_flops(program), tree_bytes(arrays))


def step_flops(program: Program) -> float:
    """In the matrix products of one member's update on all devices, as the plain model makes them."""
    plain = copy.copy(program.task)
    plain.module = plain.module.clone(
        compute=dataclasses.replace(plain.module.compute, attention="plain", tile=0, rematerialize=False)
    )
    traced = jax.make_jaxpr(_objective(program, plain, rows=1))(program.shapes.params)
    # The backward pass makes two products for each of the forward pass.
    return 3 * _product_flops(traced.jaxpr) * program.batches.shapes[0][0]


def _objective(program: Program, task: Any, rows: int) -> Any:
    batch = jax.tree.map(lambda x: np.zeros((rows, *x.shape[1:]), x.dtype), program.batches.rows(0, slice(1)))
    keys = np.zeros((rows, 2), np.uint32), np.zeros(2, np.uint32)
    hyper = hyperparameters(task.config)
    return lambda params: task.loss(params, task.module.blank(rows), batch, keys, hyper)[0]["objective"]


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

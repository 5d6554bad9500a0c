"""Checks a run that has no computation.json against its lines of training metrics."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from attnlab import devices, sharding
from attnlab.runs.directory import Metrics
from attnlab.runs.rescoring import rounding_of
from attnlab.training.cost import step_flops
from attnlab.training.launch import Launch
from attnlab.training.parent import find_parent
from attnlab.training.program import Program
from attnlab.training.schedules import learning_rate
from attnlab.training.state import group, hyperparameters

# About a minute of work for each device.
_MOST_CPU_FLOPS, _MOST_ACCELERATOR_FLOPS = 3e12, 1e16
_FEWEST_UPDATES = 10  # Even the first update's loss has been rounded.


def replay_first_steps(launch: Launch) -> list[str]:
    """What differs, in words: any logged rate, or the losses of the first line if training that far is cheap.

    Args:
        launch: Of the stored run, but at step 0. Nothing is written.
    """
    config, lines = launch.config, launch.directory.metrics("train")
    if not lines:
        return []
    hyper = hyperparameters(config)
    rates = learning_rate(config.optim.schedule, jnp.array([line["step"] for line in lines]), hyper)
    # A cosine near its end is mostly rounding.
    if not np.allclose(rates, [line["lr"] for line in lines], rtol=1e-4, atol=1e-6 * config.optim.lr):
        return ["the learning rate follows another schedule"]

    first, program = lines[0], Program(launch)
    budget = jax.device_count() * (_MOST_CPU_FLOPS if devices.on_cpu() else _MOST_ACCELERATOR_FLOPS)
    if first["step"] * step_flops(program) > budget or (config.train.init_from and not find_parent(config)):
        return []
    present = _first_line(launch, program, first["step"])
    rounding = rounding_of(launch.directory).training_loss * max(first["step"], _FEWEST_UPDATES)
    return [
        f"its training {name} up to step {first['step']} was {first[name]:.5g} and is now {loss:.5g}"
        for name, loss in present.items()
        if not math.isclose(loss, first[name], rel_tol=rounding)
    ][:1]


def _first_line(launch: Launch, program: Program, steps: int) -> Metrics:
    """Trains from the start, and gives the mean losses."""
    compiled = program.compile(0, steps)
    state = sharding.replicate(group([launch.state(program.task, program.blank())[0]]))
    hyper = sharding.replicate(group([hyperparameters(launch.config)]))
    sums = dict.fromkeys(("loss", "objective", "predictions"), 0.0)
    for dispatch in program.dispatcher([launch.config.seed]).prefetch(0, steps, lambda _: False):
        step = compiled[dispatch.shape].result()
        state, metrics = step(state, hyper, sharding.distribute(dispatch.batches), np.int32(dispatch.steps))
        for name in sums:
            sums[name] += float(np.sum(jax.device_get(metrics[name])))
    predictions = max(sums["predictions"], 1)
    return {"loss": sums["loss"] / predictions, "smoothed_loss": sums["objective"] / predictions}

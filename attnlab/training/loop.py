"""The training loop: dispatch steps for a group of runs, and hand each its share of the results."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from attnlab import cluster, devices, sharding, stopping
from attnlab.messages import say
from attnlab.runs.directory import RunDirectory
from attnlab.training.cost import step_flops
from attnlab.training.counting import Counting
from attnlab.training.launch import Launch
from attnlab.training.member import Member, Timing
from attnlab.training.profiler import profiling
from attnlab.training.program import Program
from attnlab.training.recording import computation_of
from attnlab.training.state import State, group, hyperparameters, member

_ADVICE = (
    "while training. Raise train.accumulation or set train.rematerialize, which both keep the batch, "
    "or lower train.batch_tokens."
)


class Diverged(RuntimeError):
    """The loss or its gradient stopped being finite."""


def train_group(
    program: Program | Counting,
    launches: Sequence[Launch],
    after_validation: Callable[[RunDirectory], None] = lambda _: None,
    once_compiled: Callable[[], None] = lambda: None,
    profile: bool = False,
) -> list[Member]:
    """Trains until every run has finished, stopped early or diverged. A single run is a group of one.

    The runs start at one step and differ only in per-member settings. The caller holds their directories' locks.
    """
    members = [Member(each, program.task.for_member(each.config), after_validation) for each in launches]
    say(program.describe())
    with stopping.listening() as signals, contextlib.ExitStack() as stack, devices.out_of_memory_advice(_ADVICE):

        def opened(each: Member, launch: Launch, state: State, origin: dict[str, Any]) -> State:
            if cluster.is_leader():
                computation = computation_of(launch)
                launch.record(state.parameters, origin)
                launch.directory.write_computation(computation)
            each.open(state, stack)
            return state

        runs = list(zip(members, launches, strict=True))
        if isinstance(program, Counting):
            for each, launch in runs:
                each.finish_with(opened(each, launch, program.state, {}))
            return members
        program.require_room()
        # Measured while nothing else runs. All that follows happens while the step compiles.
        peak = devices.peak_flops(program.task.module.compute.dtype)
        compiling = program.compile(launches[0].step, launches[0].config.train.steps)
        states = [opened(each, launch, *launch.state(program.task, program.blank())) for each, launch in runs]
        if any(each.is_active for each in members):
            state = sharding.replicate(group(states))
            states.clear()  # Or the host would keep a copy of every weight.
            step_at_peak = len(members) * step_flops(program) / peak
            compiled = {shape: future.result() for shape, future in compiling.items()}
            facts = program.facts()
            devices.require_memory(facts["bytes"])
            for launch in launches if cluster.is_leader() else ():
                launch.directory.update_manifest(compiled=facts)
            once_compiled()
            with signals.deferred():
                _advance(program, compiled, members, state, step_at_peak, profile and cluster.is_leader(), signals)
                stack.close()  # Waits for the last save.
                # This also keeps the other processes until then: a scheduler may end them all once one leaves.
                stop = cluster.anyones(signals.received)
            if stop:
                raise stopping.Stopped(stop, f"Saved step {max(each.step for each in members)}.")
    return members


def _advance(
    program: Program,
    compiled: dict[int, Any],
    members: list[Member],
    state: Any,
    step_at_peak: float,
    profile: bool,
    signals: stopping.Signals,
) -> None:
    configs, first = [each.task.config for each in members], members[0].step
    train, hyper = configs[0].train, sharding.replicate(group([hyperparameters(config) for config in configs]))
    active, clock = [True] * len(members), time.perf_counter()
    for dispatch in program.dispatcher([config.seed for config in configs]).prefetch(first, train.steps, train.logs_at):
        if not any(each.is_active for each in members):
            return
        if active != [each.is_active for each in members]:  # The step knows nothing of validation.
            active = [each.is_active for each in members]
            state = state._replace(active=sharding.replicate(np.array(active)))
        step, watching = compiled[dispatch.shape], contextlib.ExitStack()
        # The first dispatch warms up, and so is profiled only if it is the last.
        if profile and (dispatch.end - dispatch.steps > first or dispatch.end == train.steps):
            watching.enter_context(profiling(members[0].directory.path / "tensorboard", step, dispatch.steps))
            profile, clock = False, time.perf_counter()
        with watching:
            state, metrics = step(state, hyper, sharding.distribute(dispatch.batches), np.int32(dispatch.steps))
            metrics = jax.device_get(metrics)
            timing = Timing(time.perf_counter() - clock, len(members), step_at_peak)
        clock, stop = time.perf_counter(), cluster.anyones(signals.received)
        for index in np.flatnonzero(active).tolist():
            its_state = functools.partial(member, state, index)
            members[index].absorb(dispatch.end, member(metrics, index), timing, its_state, is_last=bool(stop))
        if stop:
            return
        if train.validates_at(dispatch.end):
            # This step is saved, so a signal need not wait. Several processes must leave together, though.
            with signals.deferred(cluster.has_partners()):
                for index in (index for index in np.flatnonzero(active).tolist() if not members[index].diverged):
                    members[index].validate(member(state, index))
        if train.saves_at(dispatch.end):
            clock = time.perf_counter()

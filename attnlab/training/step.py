"""The training step: a pure function, mapped over devices and over the members of a group."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from attnlab.sharding import AXIS
from attnlab.training import freezing
from attnlab.training.optimizers import make_optimizer
from attnlab.training.schedules import learning_rate
from attnlab.training.state import Hyper, State
from configs.training import OptimConfig

Sums = dict[str, jax.Array]
# (params, carry, batch, keys, hyper) -> (sums, carry). The sums are those of `Task.sums`. The keys are key
# data: one for each row, and one for the whole batch.
Loss = Callable[[Any, Any, Any, tuple[jax.Array, jax.Array], Hyper], tuple[Sums, Any]]
Constrain = Callable[[Any], Any]  # Brings updated parameters back within their limits.


def make_step(loss: Loss, config: OptimConfig, constrain: Constrain = lambda params: params) -> Any:
    """`step(state, hyper, batches, count) -> (state, metrics)` makes `count` updates for each member of a group.

    `state` and `hyper` have a leading member axis, and `state` is donated. The arrays of `batches` are
    [devices, members, steps, parts, rows, ...], of which the first `count` steps are used. Each of `metrics` is
    [members, steps], and zero where no update was made.
    """

    def one_member(count: jax.Array, state: State, hyper: Hyper, batches: Any) -> tuple[State, Sums]:
        def advance(index: jax.Array, so_far: tuple[State, Sums]) -> tuple[State, Sums]:
            state, metrics = update(loss, config, constrain, so_far[0], hyper, _take(batches, index))
            return state, {name: so_far[1][name].at[index].set(metrics[name]) for name in _METRICS}

        steps = len(jax.tree.leaves(batches)[0])
        return lax.fori_loop(0, count, advance, (state, dict.fromkeys(_METRICS, jnp.zeros(steps))))

    def all_members(state: State, hyper: Hyper, batches: Any, count: jax.Array) -> tuple[State, Sums]:
        if len(state.step) > 1:
            return jax.vmap(functools.partial(one_member, count))(state, hyper, batches)
        # A group of one drops the axis instead of mapping it, because cuDNN's attention cannot be mapped.
        return jax.tree.map(lambda x: x[None], one_member(count, *_take((state, hyper, batches), 0)))

    return jax.pmap(all_members, AXIS, in_axes=(None, None, 0, None), out_axes=None, donate_argnums=0)


_METRICS = ("updated", "objective", "loss", "predictions", "tokens", "grad_norm", "lr")


def update(
    loss: Loss, config: OptimConfig, constrain: Constrain, state: State, hyper: Hyper, parts: Any
) -> tuple[State, Sums]:
    """One update of one member, from this device's share of the batch."""
    step = state.step + 1
    trained = freezing.trainable(config, state.params)

    def of_trained(trained: Any, *rest: Any) -> tuple[Sums, Any]:
        return loss(freezing.updated(state.params, trained), *rest)

    gradients, sums, carry = summed_gradients(of_trained, state._replace(params=trained), hyper, parts)
    # Dividing only after the sum over parts and devices gives every prediction the same weight, wherever it is.
    count = jnp.maximum(sums.setdefault("predictions", sums["tokens"]), 1)
    norm = global_norm(gradients) / count
    limit = hyper["optim.clip_norm"]
    gradients = optax.tree.scale(jnp.where((limit > 0) & (norm > limit), limit / norm, 1) / count, gradients)

    rate = learning_rate(config.schedule, step, hyper)
    with jax.named_scope("optimizer"):
        optimizer = make_optimizer(config, rate, hyper["optim.weight_decay"], AXIS if lax.axis_size(AXIS) > 1 else None)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, trained)
        params = constrain(freezing.updated(state.params, optax.apply_updates(trained, updates)))
    average = None
    if state.average is not None:
        # The average's memory grows with the run, so that it soon forgets the initial weights.
        decay = jnp.minimum(config.average_decay, step / (step + 9))
        average = optax.incremental_update(params, state.average, 1 - decay)

    # A member that has finished, been stopped or gone non-finite keeps its last good state.
    good = state.active & (step <= hyper["train.steps"]) & jnp.isfinite(sums["objective"] + norm)
    updated = State(step, good, params, optimizer_state, average, carry)
    metrics = sums | {"updated": jnp.float32(1), "grad_norm": norm, "lr": rate}
    return optax.tree.where(good, updated, state)._replace(active=good), {
        name: jnp.where(good, value, 0) for name, value in metrics.items()
    }


def summed_gradients(loss: Loss, state: State, hyper: Hyper, parts: Any) -> tuple[Any, Sums, Any]:
    """The gradient of the summed objective and the sums, over all parts and devices, and the new carry."""
    count, rows = jax.tree.leaves(parts)[0].shape[:2]
    # A row's dropout depends on the seed, the step and its place in the global batch, not on how that is split.
    step_key = jax.random.fold_in(jax.random.key(hyper["seed"]), state.step)
    global_rows = lax.axis_index(AXIS) * count * rows + jnp.arange(count * rows)
    keys = jax.random.key_data(jax.vmap(jax.random.fold_in, (None, 0))(step_key, global_rows)).reshape(count, rows, -1)

    @functools.partial(jax.grad, has_aux=True)
    def differentiate(params: Any, carry: Any, part: Any, keys_B2: jax.Array) -> tuple[jax.Array, tuple[Sums, Any]]:
        sums, carry = loss(params, carry, part, (keys_B2, jax.random.key_data(step_key)), hyper)
        return sums["objective"], (sums, carry)

    def accumulate(so_far: Any, inputs: tuple[Any, Any, jax.Array]) -> tuple[Any, Any]:
        gradients, results = differentiate(state.params, *inputs)
        return optax.tree.add(so_far, gradients), results

    # The carry has a row for each of the global batch, and every device keeps all of it, as it does the weights.
    def own(whole: jax.Array) -> jax.Array:
        return jnp.take(whole, global_rows.reshape(count, rows), axis=0, mode="clip")

    def gathered(whole: jax.Array, part: jax.Array) -> jax.Array:
        return lax.all_gather(part.reshape(-1, *whole.shape[1:]), AXIS, tiled=True)[: len(whole)]

    inputs = jax.tree.map(own, state.carry), parts, keys
    if count == 1:
        gradients, (sums, carry) = differentiate(state.params, *_take(inputs, 0))
    else:
        gradients, results = lax.scan(accumulate, optax.tree.zeros_like(state.params), inputs)
        sums, carry = jax.tree.map(jnp.sum, results[0]), results[1]
    return *lax.psum((gradients, sums), AXIS), jax.tree.map(gathered, state.carry, carry)


def global_norm(tree: Any) -> jax.Array:
    """The vectors are joined first, or on a GPU each of hundreds would launch a kernel of its own."""
    leaves = jax.tree.leaves(tree)
    return optax.tree.norm([x for x in leaves if x.ndim > 1] + [jnp.hstack([0, *(x for x in leaves if x.ndim <= 1)])])


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)

"""A small, fixed sample of everything that training computes, for a run to record and for later code to repeat.

The sample is computed on the CPU in float32 with seed 0. So it is the same on any hardware, up to rounding, and for
every seed of a run.
"""

import contextlib
import dataclasses
import functools
import hashlib
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnlab import devices
from attnlab.data.batches import Batches
from attnlab.data.corpus import Corpus
from attnlab.runs.computation import Sketches, sketch
from attnlab.sharding import AXIS
from attnlab.tasks.base import Task
from attnlab.training.freezing import trainable
from attnlab.training.state import Hyper, State, fresh_state, hyperparameters
from attnlab.training.step import update
from configs.schema import Config
from model.compute import Compute

_ROWS = 2
_SAMPLED_STEPS = (0, 1, 2, 1000, 100_000)
_GRADIENT_SIZES = (1e-8, 1.0, 0.01)  # Adam's epsilon shows at the first, and clipping at the second.
# Each program runs a few times at most, so optimising it would take longer than running it.
_QUICK_COMPILATION: dict[str, Any] = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
if jax.__version__.startswith("0.10."):  # It still has an older code generator, which is several times as quick.
    _QUICK_COMPILATION |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}


def probe_compute(config: Config) -> Compute:
    """What the task that is given to `probe` must compute with."""
    train = dataclasses.replace(config.train, precision="float32", rematerialize=False)
    return devices.choose_compute(train, devices.host_device())


def probe(task: Task, corpus: Corpus | None) -> dict[str, Any]:
    """The parts of computation.json that hold results.

    Args:
        task: Built with `probe_compute`.
        corpus: The training data. Without it, `batches` and `gradients` are left out.
    """
    if not task.config.model.has_gradients:
        return {"initial": _sketches(task.fit(corpus))} if corpus else {}
    hyper = hyperparameters(task.config) | {"seed": np.int32(0), "train.steps": np.int32(2**31 - 1)}
    with contextlib.ExitStack() as stack:
        if not devices.on_cpu():  # There, these would change nothing but make `init` compile again.
            stack.enter_context(jax.default_device(devices.host_device()))
            stack.enter_context(jax.default_matmul_precision("highest"))
        initial = jax.device_get(task.init(0))
        found: dict[str, Any] = {"initial": _sketches(initial), "updates": _updates(task, initial, hyper)}
        if corpus:
            batches = task.batches(corpus).with_seed(0)
            found["batches"] = _digest_of_batches(batches, corpus)
            found["gradients"] = _gradients(task, initial, batches, hyper)
    return found


def _digest_of_batches(batches: Batches, corpus: Corpus) -> str:
    """Of the shapes, a few rows of a few batches, and sums over all the tokens. Integer types do not matter."""
    arrays: list[Any] = [batches.shapes]
    for side in corpus.sides:
        arrays += [side.lengths, side.tokens.sum(dtype=np.int64) if side.tokens.ndim <= 2 else 0]
    for step in _SAMPLED_STEPS:
        arrays += jax.tree.leaves(batches.rows(step, slice(_ROWS)))
    whole = hashlib.sha256()
    for array in arrays:
        whole.update(np.asarray(array, np.float64).tobytes())
    return whole.hexdigest()


def _gradients(task: Task, initial: Any, batches: Batches, hyper: Hyper) -> Sketches:
    """Of the objective on a few rows, with dropout. Noise on the weights lets those that start at zero show too."""

    def perturbed(name: str, x: np.ndarray) -> np.ndarray:
        return x + np.float32(0.5 * x.std() or 0.1) * _noise(name, x.shape)

    def mean_objective(params: Any, batch: Any, keys: Any, hyper: Hyper) -> jax.Array:
        sums, _ = task.loss(task.module.constrain(params), task.module.blank(rows), batch, keys, hyper)
        return sums["objective"] / sums.get("predictions", sums["tokens"])

    batch = task.shortened(batches.rows(0, slice(_ROWS)))
    rows = len(jax.tree.leaves(batch)[0])
    keys = np.arange(2 * rows, dtype=np.uint32).reshape(rows, 2), np.array([7, 11], np.uint32)
    arguments = _map_by_name(perturbed, initial), batch, keys, hyper
    return _sketches(_compiled(jax.grad(mean_objective), *arguments)(*arguments))


def _updates(task: Task, initial: Any, hyper: Hyper) -> Sketches:
    """What updates at steps across the schedule do to a miniature of the parameters, given made-up gradients."""
    trained = flatten_dict(trainable(task.config.optim, initial))
    optim = dataclasses.replace(task.config.optim, freeze="")
    # One parameter of each kind, such as a query's kernel, so that a deep model takes no longer to compile.
    kinds = {path[-2:]: path for path in sorted(trained, reverse=True)}

    def miniature(name: str, x: np.ndarray) -> np.ndarray:
        return _noise(name, tuple(min(size, 4 + size.bit_length()) for size in x.shape))

    def linear_loss(params: Any, carry: Any, slopes: Any, keys: Any, hyper: Hyper) -> tuple[Any, Any]:
        flat = jnp.concatenate([x.ravel() for x in jax.tree.leaves(params)])
        # The dropout keys enter, so that a change in how the step derives them shows.
        objective = (1 + keys[0][0, 0] % 3) * (slopes[0] @ flat)
        return {"objective": objective, "loss": objective, "tokens": jnp.float32(3)}, carry

    def one_update(state: State, slopes_11N: jax.Array, hyper: Hyper) -> Any:
        on_device = functools.partial(update, linear_loss, optim, task.module.constrain, state, hyper)
        return jax.tree.map(lambda x: x[0], jax.vmap(on_device, axis_name=AXIS)(slopes_11N[None]))

    start = _map_by_name(miniature, unflatten_dict({path: trained[path] for path in kinds.values()}))
    state = _compiled(functools.partial(fresh_state, optim), start)(start)
    shape = (1, 1, sum(x.size for x in jax.tree.leaves(start)))
    compiled = _compiled(one_update, state, np.zeros(shape, np.float32), hyper)
    horizon = optim.decay_steps or 2**20
    steps = [4**power - 1 for power in range(10) if 4**power < horizon // 2] + [horizon // 2, horizon * 9 // 10]
    rates = {}
    for turn, step in enumerate(steps):
        slopes = _noise(f"step {step}", shape) * np.float32(_GRADIENT_SIZES[turn % len(_GRADIENT_SIZES)])
        state, metrics = compiled(state._replace(step=jnp.int32(step)), slopes, hyper)
        rates[str(step + 1)] = metrics["lr"]

    def change(tree: Any) -> Any:
        return jax.tree.map(np.subtract, jax.device_get(tree), start)

    average = {} if state.average is None else change(state.average)
    return _sketches({"trained": len(trained), "rate": rates, "params": change(state.params), "average": average})


def _compiled(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.jit(function).lower(*arguments).compile(_QUICK_COMPILATION)


def _noise(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Of about unit size. It depends on the name alone, so one more parameter changes no other's."""
    # A prime number of values is repeated, because drawing one for each weight of a large model would take seconds.
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(min(int(np.prod(shape)), 65_521))
    return np.resize(values.astype(np.float32), shape)


def _map_by_name(function: Callable[[str, np.ndarray], np.ndarray], params: Any) -> Any:
    return unflatten_dict({name: function(name, x) for name, x in flatten_dict(params, sep="/").items()}, sep="/")


def _sketches(tree: Any) -> Sketches:
    return {name: sketch(x) for name, x in flatten_dict(tree, sep="/").items()}

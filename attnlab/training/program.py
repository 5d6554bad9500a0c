"""What runs that differ only in per-member settings share: a task, packed rows and the compiled step."""

import concurrent.futures
import functools
import threading
from typing import Any

import jax
import numpy as np

from attnlab import devices, host, sharding
from attnlab.training.counting import Counting
from attnlab.training.dispatch import Dispatcher
from attnlab.training.freezing import check_added_tokens
from attnlab.training.launch import Launch
from attnlab.training.state import State, fresh_state, hyperparameters
from attnlab.training.step import make_step
from configs.fields import Role
from configs.paths import values

_BATCHES_IN_MEMORY = 4  # One is in use, and the others are being built.
_CUDNN = "__cudnn$fmha"
_ATTENTION = {
    "xla": "XLA attention",
    "cudnn": "cuDNN attention",
    "auto": "cuDNN attention where it is faster",
    "pallas": "Pallas attention",
    "plain": "plain attention and loss",
}


class Program:
    """For groups of `members` runs that are like `launch`."""

    def __init__(self, launch: Launch, members: int = 1) -> None:
        config, corpus = launch.config, launch.corpus
        compute = devices.choose_compute(config.train, members=members)
        self.task = launch.task(compute)
        self.batches, self.corpus, self.members = self.task.batches(corpus), corpus, members
        self._step = make_step(self.task.loss, config.optim, self.task.module.constrain)
        self._compiled: dict[int, concurrent.futures.Future[Any]] = {}
        self._tracing, self._compiler = threading.Lock(), concurrent.futures.ThreadPoolExecutor()
        self._has_heads = bool(config.model.position_paths)
        self._attention = "Pallas" if compute.attention == "pallas" and self._has_heads else "XLA"

    @functools.cached_property
    def shapes(self) -> State:
        """One member's state, without its values."""
        optim, params = self.task.config.optim, jax.eval_shape(self.task.init, 0)
        check_added_tokens(self.task.config, params)
        return jax.eval_shape(lambda params: fresh_state(optim, params, self.blank()), params)

    def require_room(self) -> None:
        """Refuses weights or batches that cannot fit, before any is made. Making them could hang the machine."""
        state = tree_bytes((self.shapes, self.shapes.params))  # With a gradient.
        if self.members * state > (room := devices.memory_bytes()):
            raise devices.OutOfMemory(
                f"Out of memory: {self.shapes.parameters:,} parameters need {self.members * state / 2**30:,.1f} GiB "
                f"with their gradients and the optimiser's state, and each device has {room / 2**30:,.1f}. "
                "Lower model.width, or another of the model's sizes."
            )
        rows = self.batches.shapes[0][0] // jax.process_count()
        batch = self.members * rows * tree_bytes(self.batches.rows(0, slice(1)))
        if _BATCHES_IN_MEMORY * batch > host.memory_bytes():
            raise devices.OutOfMemory(
                f"Out of memory: one batch holds {batch / 2**30:,.1f} GiB of inputs. Lower train.batch_tokens."
            )

    def blank(self) -> Any:
        return self.task.module.blank(self.batches.shapes[0][0])

    def dispatcher(self, seeds: list[int]) -> Dispatcher:
        members = [self.batches.with_seed(seed) for seed in seeds]
        return Dispatcher(members, self.task.config.train, self.shapes.parameters, self.task.module.is_sequential)

    def compile(self, first: int, last: int) -> dict[int, concurrent.futures.Future[Any]]:
        """The step for each shape from batch `first` up to `last`. Each compiles on a thread of its own."""
        with self._tracing:
            state, hyper = jax.tree.map(
                lambda x: sharding.replicated_like((self.members, *x.shape), x.dtype),
                (self.shapes, hyperparameters(self.task.config)),
            )
            for example in self.dispatcher([0] * self.members).examples(first, last):
                if example.shape not in self._compiled:
                    lowered = self._step.lower(state, hyper, example.batches, np.int32(1))
                    if self.task.module.compute.attention in ("auto", "cudnn") and _CUDNN in lowered.as_text():
                        self._attention = "cuDNN"
                    self._compiled[example.shape] = self._compiler.submit(lowered.compile, devices.compiler_options())
            return dict(self._compiled)

    def facts(self) -> dict[str, Any]:
        """For run.json, once compiled."""
        reserved = (future.result().memory_analysis() for future in self._compiled.values())
        return {
            "members": self.members,
            "precision": self.task.module.compute.dtype.name,
            "attention": self._attention,
            "bytes": max(each.argument_size_in_bytes + each.temp_size_in_bytes if each else 0 for each in reserved),
        }

    def describe(self) -> str:
        compute, dispatcher = self.task.module.compute, self.dispatcher([0])
        path, slots = [compute.dtype.name, _ATTENTION[compute.attention]], self.batches.shapes[0][1]
        is_encoder = not hasattr(self.task.config.model, "decoder_layers")
        if self.task.config.train.attention == "pallas" != compute.attention:
            path[-1] += " (Pallas needs an NVIDIA GPU from Ampere on, and a jax that has Triton)"
        if compute.attention != "pallas" and compute.tile and slots > max(2 * compute.tile, compute.whole * is_encoder):
            path.append(f"{compute.tile} queries at a time where the encoding allows")
        path = path if self._has_heads else path[:1]
        if dispatcher.layout(0)[2] * slots * self.corpus.vocabulary.size > compute.most_logits:
            path.append("the loss in chunks")
        return "\n".join(
            [
                *self.corpus.report,
                f"Batches: {self.batches.describe()}.",
                f"Model: {self.shapes.parameters:,} parameters, {self.corpus.vocabulary.size:,} tokens.",
                f"Devices: {devices.describe()}, {', '.join(path)}.",
            ]
        )


def tree_bytes(tree: Any) -> int:
    """The size of a tree of arrays, or of the arrays that a tree of shapes stands for."""
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def make_program(launch: Launch, members: int = 1) -> Program | Counting:
    return Program(launch, members) if launch.config.model.has_gradients else Counting(launch)


def program_key(launch: Launch) -> str:
    """Equal for runs that one program can train and validate."""
    config = launch.config
    settings = values(config, Role.COMPILE, Role.DATA, Role.FILE) | values(config.decode)
    settings |= {"train.accumulation": config.train.accumulation, "train.rematerialize": config.train.rematerialize}
    return repr((settings, launch.corpus.vocabulary.digest, launch.corpus.facts.get("original_longest"), launch.code))

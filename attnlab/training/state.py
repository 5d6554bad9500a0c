"""What a training step reads and writes, and how that becomes a checkpoint."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import serialization

from attnlab.training.freezing import trainable
from attnlab.training.optimizers import make_optimizer
from configs.fields import Role
from configs.paths import values
from configs.schema import Config
from configs.training import OptimConfig

Hyper = dict[str, Any]


class State(NamedTuple):
    """One member's state. In a group, every array has a leading member axis."""

    step: Any  # Updates made so far.
    active: Any  # Once false, nothing changes.
    params: Any
    optimizer: Any
    average: Any  # None unless a moving average is kept.
    carry: Any  # What each row of the global batch passes on to the next.

    @property
    def weights(self) -> Any:
        """What is validated and used."""
        return self.params if self.average is None else self.average

    @property
    def parameters(self) -> int:
        return sum(x.size for x in jax.tree.leaves(self.params) if x.dtype == np.float32)


def fresh_state(config: OptimConfig, params: Any, carry: Any = ()) -> State:
    optimizer = make_optimizer(config).init(trainable(config, params))
    return State(np.int32(0), np.True_, params, optimizer, params if config.average_decay else None, carry)


def initial_state(config: OptimConfig, params: Any, carry: Any = ()) -> State:
    """On the host."""
    return jax.device_get(jax.jit(fresh_state, static_argnums=0)(config, params, carry))


def hyperparameters(config: Config) -> Hyper:
    """The numbers that the step takes as data, by the path of their setting."""
    numbers = values(config, Role.MEMBER) | {"train.steps": config.train.steps}
    types: dict[type, Any] = {int: np.int32, float: np.float32}
    return {path: types[type(value)](value) for path, value in numbers.items() if type(value) in types}


def group(members: Sequence[Any]) -> Any:
    """Stacks members' states, hyperparameters or batches along the member axis. Each array is a copy of its own."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *members)


def member(grouped: Any, index: int) -> Any:
    """One member, copied to the host: the next step overwrites the group's buffers."""
    return jax.tree.map(lambda array: np.array(array[index]), jax.device_get(grouped))


def to_checkpoint(state: State) -> dict[str, Any]:
    rest = state._replace(active=None, average=None, params=None if state.average is None else state.params)
    return {"weights": state.weights, "training": serialization.to_state_dict(rest)}


def from_checkpoint(like: State, weights: Any, training: Any) -> State:
    stored = training | {"active": np.True_, "params" if like.average is None else "average": weights}
    return serialization.from_state_dict(like, stored)

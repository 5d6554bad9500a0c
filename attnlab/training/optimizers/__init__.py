"""Optimisers by name. Each gives a direction; weight decay and the learning rate are applied to all alike."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from attnlab.training.optimizers.adam import adam
from attnlab.training.optimizers.muon import muon
from configs.errors import unknown
from configs.training import OptimConfig

OPTIMIZERS: dict[str, Callable[[OptimConfig, str | None], optax.GradientTransformation]] = {
    "adam": adam,
    "adamw": adam,  # The same direction. Only this name admits optim.weight_decay.
    "muon": muon,
    "sgd": lambda config, axis: optax.identity(),
}


def check_optimizer(config: OptimConfig) -> None:
    if config.name not in OPTIMIZERS:
        raise unknown("optim.name", config.name, OPTIMIZERS)


def make_optimizer(
    config: OptimConfig, rate: Any = 0.0, weight_decay: Any = 0.0, axis: str | None = None
) -> optax.GradientTransformation:
    """The state depends on neither `rate` nor `weight_decay`, which may be traced. `axis` is that of the devices."""

    def decay(path: tuple[Any, ...], update: jax.Array, x: jax.Array) -> jax.Array:
        return update + weight_decay * x if path[-1].key in ("kernel", "embedding") else update

    decayed = optax.stateless(lambda updates, params: jax.tree.map_with_path(decay, updates, params))
    return optax.chain(OPTIMIZERS[config.name](config, axis), decayed, optax.scale(-rate))

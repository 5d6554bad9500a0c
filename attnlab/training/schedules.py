"""Learning rates. Every argument may be traced, so that a new rate or warm-up compiles nothing."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp


def learning_rate(schedule: str, step: jax.Array, hyper: Mapping[str, jax.Array]) -> jax.Array:
    """The rate of update number `step`, counted from 1.

    With a peak of (width * warmup) ** -0.5, `inverse_sqrt` is equation 3 of Vaswani et al. (2017).
    A linear or cosine decay would reach zero on the update after `optim.decay_steps`, so no update is wasted.
    """
    warmup = jnp.maximum(hyper["optim.warmup"], 1)
    progress = jnp.clip((step - warmup) / jnp.maximum(hyper["optim.decay_steps"] + 1 - warmup, 1), 0, 1)
    every = hyper["optim.decay_every"]
    first_fall = jnp.where(hyper["optim.decay_after"] > 0, hyper["optim.decay_after"], every) + 1
    decay = {
        "inverse_sqrt": jnp.sqrt(warmup / step),
        "linear": 1 - progress,
        "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2,
        "step": hyper["optim.decay_factor"] ** jnp.maximum((step - first_fall) // every + 1, 0),
        "constant": jnp.ones(()),
    }[schedule]
    return hyper["optim.lr"] * jnp.where(step < warmup, step / warmup, decay)

"""What training minimises. The kernels of the loss must equal these."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

Losses = tuple[jax.Array, jax.Array]  # What is minimised, and the negative log-likelihood that is reported.
Passes = tuple[jax.Array, ...]  # An array for each forward pass over one batch: one, or under R-Drop two.


class Objective(NamedTuple):
    smoothing: Any = 0.0  # May be traced.
    r_drop: float = 0.0


def cross_entropy(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> Losses:
    """With label smoothing: section 5.4 of Vaswani et al. (2017)."""
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.float32))
    nll = -jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)[..., 0]
    return (1 - smoothing) * nll - smoothing * log_probabilities.mean(-1), nll


def r_drop(logits: Passes, targets: jax.Array, smoothing: jax.Array | float, weight: float) -> Losses:
    """Of two passes with different dropout: their mean loss, plus α (KL(p‖q) + KL(q‖p)) / 2 (Liang et al., 2021)."""
    (first, first_nll), (second, second_nll) = (cross_entropy(each, targets, smoothing) for each in logits)
    log_p, log_q = (jax.nn.log_softmax(each.astype(jnp.float32)) for each in logits)
    divergence = ((jnp.exp(log_p) - jnp.exp(log_q)) * (log_p - log_q)).sum(axis=-1) / 2
    return (first + second) / 2 + weight * divergence, (first_nll + second_nll) / 2

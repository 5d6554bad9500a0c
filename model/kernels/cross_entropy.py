"""Cross-entropy with label smoothing (section 5.4 of Vaswani et al., 2017), plain and lean.

Both return, for each token, the smoothed loss that is minimised and the negative log-likelihood that is reported.
"""

import jax
import jax.numpy as jnp

Losses = tuple[jax.Array, jax.Array]


def plain_cross_entropy(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> Losses:
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.float32))
    nll = -jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)[..., 0]
    return (1 - smoothing) * nll - smoothing * log_probabilities.mean(-1), nll


@jax.custom_vjp
def lean_cross_entropy(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> Losses:
    """Keeps the logits and their gradient in the logits' own type, and no other array of their size."""
    return _forward(logits, targets, smoothing)[0]


def _forward(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> tuple[Losses, tuple]:
    wide = logits.astype(jnp.float32)
    log_total = jax.nn.logsumexp(wide, axis=-1)
    nll = log_total - jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0].astype(jnp.float32)
    smoothed = (1 - smoothing) * nll + smoothing * (log_total - wide.mean(-1))
    return (smoothed, nll), (logits, log_total, targets, smoothing)


def _backward(saved: tuple, cotangents: Losses) -> tuple[jax.Array, None, None]:
    logits, log_total, targets, smoothing = saved
    d_smoothed, d_nll = (cotangent[..., None] for cotangent in cotangents)
    vocab_size = logits.shape[-1]
    probabilities = jnp.exp(logits.astype(jnp.float32) - log_total[..., None])
    at_target = jnp.where(jnp.arange(vocab_size) == targets[..., None], d_smoothed * (1 - smoothing) + d_nll, 0)
    gradient = (d_smoothed + d_nll) * probabilities - at_target - d_smoothed * (smoothing / vocab_size)
    return gradient.astype(logits.dtype), None, None


lean_cross_entropy.defvjp(_forward, _backward)

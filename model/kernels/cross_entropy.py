"""The losses of model/losses.py, lean: of the logits' size, they keep only the logits and their gradient."""

import jax
import jax.numpy as jnp

from model.losses import Losses, Passes


@jax.custom_vjp
def lean_cross_entropy(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> Losses:
    return _forward(logits, targets, smoothing)[0]


def _forward(logits: jax.Array, targets: jax.Array, smoothing: jax.Array | float) -> tuple[Losses, tuple]:
    wide = logits.astype(jnp.float32)
    log_total = jax.nn.logsumexp(wide, axis=-1)
    nll = log_total - jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0].astype(jnp.float32)
    smoothed = (1 - smoothing) * nll + smoothing * (log_total - wide.mean(-1))
    return (smoothed, nll), (logits, log_total, targets, smoothing)


def _backward(saved: tuple, cotangents: Losses) -> tuple[jax.Array, None, None]:
    return _gradient(saved, cotangents).astype(saved[0].dtype), None, None


def _gradient(saved: tuple, cotangents: Losses) -> jax.Array:
    logits, log_total, targets, smoothing = saved
    d_smoothed, d_nll = (cotangent[..., None] for cotangent in cotangents)
    vocab_size = logits.shape[-1]
    at_target = jnp.where(jnp.arange(vocab_size) == targets[..., None], d_smoothed * (1 - smoothing) + d_nll, 0)
    return (d_smoothed + d_nll) * _softmax(logits, log_total) - at_target - d_smoothed * (smoothing / vocab_size)


def _softmax(logits: jax.Array, log_total: jax.Array) -> jax.Array:
    return jnp.exp(logits.astype(jnp.float32) - log_total[..., None])


lean_cross_entropy.defvjp(_forward, _backward)


@jax.custom_vjp
def lean_r_drop(passes: Passes, targets_N: jax.Array, smoothing: jax.Array | float, weight: float) -> Losses:
    return _r_drop_forward(passes, targets_N, smoothing, weight)[0]


def _r_drop_forward(
    passes: Passes, targets_N: jax.Array, smoothing: jax.Array | float, weight: float
) -> tuple[Losses, tuple]:
    """The softmaxes' normalisers cancel: KL(p‖q) + KL(q‖p) = E_p[gap] - E_q[gap], for the gap between the logits."""
    losses, saved = zip(*(_forward(logits_NV, targets_N, smoothing) for logits_NV in passes), strict=True)
    smoothed_N, nll_N = jax.tree.map(lambda first, second: (first + second) / 2, *losses)
    gaps = [(_softmax(*each[:2]) * _gap(passes)).sum(axis=-1) for each in saved]
    return (smoothed_N + weight * (gaps[0] - gaps[1]) / 2, nll_N), (passes, saved, gaps, weight)


def _r_drop_backward(kept: tuple, cotangents: Losses) -> tuple[Passes, None, None, None]:
    (passes, saved, gaps, weight), halves = kept, (cotangents[0] / 2, cotangents[1] / 2)
    p_NV, q_NV = (_softmax(*each[:2]) for each in saved)

    def of_pass(index: int, own_NV: jax.Array, sign: int) -> jax.Array:
        of_divergence_NV = p_NV - q_NV + own_NV * (_gap(passes) - gaps[index][:, None])
        gradient_NV = _gradient(saved[index], halves) + sign * weight * halves[0][:, None] * of_divergence_NV
        return gradient_NV.astype(passes[index].dtype)

    return (of_pass(0, p_NV, 1), of_pass(1, q_NV, -1)), None, None, None


def _gap(passes: Passes) -> jax.Array:
    return passes[0].astype(jnp.float32) - passes[1].astype(jnp.float32)


lean_r_drop.defvjp(_r_drop_forward, _r_drop_backward)

"""The output projection and its cross-entropy in one pass over chunks of tokens, so the logits are never all held."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from model.kernels.cross_entropy import Losses, lean_cross_entropy

Layer = tuple[jax.Array, jax.Array | None]  # The output table [V, D], and its bias if it has one.


@jax.named_scope("loss")
def summed_losses(
    x_ND: jax.Array, layer: Layer, labels_N: jax.Array, real_N: jax.Array, smoothing: Any, most_logits: int
) -> Losses:
    """The smoothed loss and the negative log-likelihood of the real tokens. Only the first has a gradient."""
    chunks = -(-len(x_ND) * len(layer[0]) // most_logits)
    if chunks == 1:
        return _of_chunk(layer, smoothing, x_ND, labels_N, real_N)

    def split(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1)).reshape(chunks, -1, *x.shape[1:])

    return _of_chunks(layer, smoothing, *map(split, (x_ND, labels_N, real_N)))


def _of_chunk(layer: Layer, smoothing: Any, x_ND: jax.Array, labels_N: jax.Array, real_N: jax.Array) -> Losses:
    # Logits are training's largest array, so they stay in the compute type.
    table_VD, bias_V = jax.tree.map(lambda x: x.astype(x_ND.dtype), layer)
    logits_NV = jnp.einsum("ND,VD->NV", x_ND, table_VD)
    smoothed_N, nll_N = lean_cross_entropy(logits_NV if bias_V is None else logits_NV + bias_V, labels_N, smoothing)
    return jnp.where(real_N, smoothed_N, 0).sum(), lax.stop_gradient(jnp.where(real_N, nll_N, 0).sum())


@jax.custom_vjp
def _of_chunks(layer: Layer, smoothing: Any, *chunks: jax.Array) -> Losses:
    smoothed_C, nll_C = lax.map(lambda chunk: _of_chunk(layer, smoothing, *chunk), chunks)
    return smoothed_C.sum(), nll_C.sum()


def _forward(layer: Layer, smoothing: Any, *chunks: jax.Array) -> tuple[Losses, Any]:
    """Takes each chunk's gradient while its logits are at hand, so that none is computed twice."""

    def add(total: Layer, chunk: Any) -> tuple[Layer, Any]:
        of_chunk = jax.value_and_grad(_of_chunk, (0, 2), has_aux=True)
        losses, (d_layer, d_x_ND) = of_chunk(layer, smoothing, *chunk)
        return jax.tree.map(jnp.add, total, d_layer), (losses, d_x_ND)

    d_layer, ((smoothed_C, nll_C), d_x_CND) = lax.scan(add, jax.tree.map(jnp.zeros_like, layer), chunks)
    return (smoothed_C.sum(), nll_C.sum()), (d_layer, d_x_CND)


def _backward(gradients: Any, cotangents: Losses) -> tuple[Any, ...]:
    d_layer, d_x_CND = jax.tree.map(lambda x: (cotangents[0] * x).astype(x.dtype), gradients)
    return d_layer, None, d_x_CND, None, None


_of_chunks.defvjp(_forward, _backward)

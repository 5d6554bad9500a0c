"""The output projection and its cross-entropy in one pass over chunks of tokens, so the logits are never all held."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from model.kernels.cross_entropy import Losses, lean_cross_entropy


@jax.named_scope("loss")
def summed_losses(
    x_ND: jax.Array, table_VD: jax.Array, labels_N: jax.Array, real_N: jax.Array, smoothing: Any, most_logits: int
) -> Losses:
    """The smoothed loss and the negative log-likelihood of the real tokens. Only the first has a gradient."""
    chunks = -(-len(x_ND) * len(table_VD) // most_logits)
    if chunks == 1:
        return _of_chunk(table_VD, smoothing, x_ND, labels_N, real_N)

    def split(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1)).reshape(chunks, -1, *x.shape[1:])

    return _of_chunks(table_VD, smoothing, *map(split, (x_ND, labels_N, real_N)))


def _of_chunk(table_VD: jax.Array, smoothing: Any, x_ND: jax.Array, labels_N: jax.Array, real_N: jax.Array) -> Losses:
    # Logits are training's largest array, so they stay in the compute type.
    smoothed_N, nll_N = lean_cross_entropy(
        jnp.einsum("ND,VD->NV", x_ND, table_VD.astype(x_ND.dtype)), labels_N, smoothing
    )
    return jnp.where(real_N, smoothed_N, 0).sum(), lax.stop_gradient(jnp.where(real_N, nll_N, 0).sum())


@jax.custom_vjp
def _of_chunks(table_VD: jax.Array, smoothing: Any, *chunks: jax.Array) -> Losses:
    smoothed_C, nll_C = lax.map(lambda chunk: _of_chunk(table_VD, smoothing, *chunk), chunks)
    return smoothed_C.sum(), nll_C.sum()


def _forward(table_VD: jax.Array, smoothing: Any, *chunks: jax.Array) -> tuple[Losses, Any]:
    """Takes each chunk's gradient while its logits are at hand, so that none is computed twice."""

    def add(total_VD: jax.Array, chunk: Any) -> tuple[jax.Array, Any]:
        of_chunk = jax.value_and_grad(_of_chunk, (0, 2), has_aux=True)
        losses, (d_table_VD, d_x_ND) = of_chunk(table_VD, smoothing, *chunk)
        return total_VD + d_table_VD, (losses, d_x_ND)

    d_table_VD, ((smoothed_C, nll_C), d_x_CND) = lax.scan(add, jnp.zeros_like(table_VD), chunks)
    return (smoothed_C.sum(), nll_C.sum()), (d_table_VD, d_x_CND)


def _backward(gradients: Any, cotangents: Losses) -> tuple[Any, ...]:
    d_table_VD, d_x_CND = ((cotangents[0] * each).astype(each.dtype) for each in gradients)
    return d_table_VD, None, d_x_CND, None, None


_of_chunks.defvjp(_forward, _backward)

"""The output projection and its cross-entropy in one pass over chunks of tokens, so the logits are never all held."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from model.kernels.cross_entropy import lean_cross_entropy, lean_r_drop
from model.losses import Losses, Objective, Passes

Layer = tuple[jax.Array, jax.Array | None]  # The output table [V, D], and its bias if it has one.


@jax.named_scope("loss")
def summed_losses(
    x_ND: Passes, layer: Layer, labels_N: jax.Array, real_N: jax.Array, objective: Objective, most_logits: int
) -> Losses:
    """Over the real tokens. Only the first has a gradient."""
    chunks = -(-len(x_ND) * len(labels_N) * len(layer[0]) // most_logits)
    if chunks == 1:
        return _of_chunk(layer, objective, x_ND, labels_N, real_N)

    def split(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1)).reshape(chunks, -1, *x.shape[1:])

    return _of_chunks(layer, objective, *jax.tree.map(split, (x_ND, labels_N, real_N)))


def _of_chunk(layer: Layer, objective: Objective, x_ND: Passes, labels_N: jax.Array, real_N: jax.Array) -> Losses:
    # Logits are training's largest array, so they stay in the compute type.
    table_VD, bias_V = jax.tree.map(lambda x: x.astype(x_ND[0].dtype), layer)
    products = (jnp.einsum("ND,VD->NV", each, table_VD) for each in x_ND)
    logits_NV = tuple(each if bias_V is None else each + bias_V for each in products)
    if len(logits_NV) == 2:
        minimised_N, nll_N = lean_r_drop(logits_NV, labels_N, *objective)
    else:
        minimised_N, nll_N = lean_cross_entropy(logits_NV[0], labels_N, objective.smoothing)
    return jnp.where(real_N, minimised_N, 0).sum(), lax.stop_gradient(jnp.where(real_N, nll_N, 0).sum())


@jax.custom_vjp
def _of_chunks(layer: Layer, objective: Objective, *chunks: Any) -> Losses:
    minimised_C, nll_C = lax.map(lambda chunk: _of_chunk(layer, objective, *chunk), chunks)
    return minimised_C.sum(), nll_C.sum()


def _forward(layer: Layer, objective: Objective, *chunks: Any) -> tuple[Losses, Any]:
    """Takes each chunk's gradient while its logits are at hand, so that none is computed twice."""

    def add(total: Layer, chunk: Any) -> tuple[Layer, Any]:
        of_chunk = jax.value_and_grad(_of_chunk, (0, 2), has_aux=True)
        losses, (d_layer, d_x_ND) = of_chunk(layer, objective, *chunk)
        return jax.tree.map(jnp.add, total, d_layer), (losses, d_x_ND)

    d_layer, ((minimised_C, nll_C), d_x_CND) = lax.scan(add, jax.tree.map(jnp.zeros_like, layer), chunks)
    return (minimised_C.sum(), nll_C.sum()), (d_layer, d_x_CND)


def _backward(gradients: Any, cotangents: Losses) -> tuple[Any, ...]:
    d_layer, d_x_CND = jax.tree.map(lambda x: (cotangents[0] * x).astype(x.dtype), gradients)
    return d_layer, None, d_x_CND, None, None


_of_chunks.defvjp(_forward, _backward)

"""Attention before the Transformer: Bahdanau et al. (2015) and Luong et al. (2015)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from configs.baselines import RecurrentDecoderConfig
from model.kernels.recurrence import Times


class Annotations(NamedTuple):
    """The encoder's output."""

    values_BSD: jax.Array
    keys_BSD: jax.Array  # Whatever part of the score needs no decoder state.
    positions_BS: jax.Array
    segments_BS: jax.Array


def dot_score(query_BND: jax.Array, keys_BSD: jax.Array) -> jax.Array:
    """hᵀ h̄. Luong's general score, hᵀ W h̄, is this with W h̄ as the key."""
    return jnp.einsum("BND,BSD->BNS", query_BND.astype(keys_BSD.dtype), keys_BSD, preferred_element_type=jnp.float32)


@jax.checkpoint  # Or training would keep D numbers for every pair of positions.
def additive_score(query_BND: jax.Array, keys_BSD: jax.Array, v_D: jax.Array) -> jax.Array:
    """vᵀ tanh(W h + U h̄): Bahdanau's score, and Luong's concat."""
    return (jnp.tanh(query_BND[:, :, None] + keys_BSD[:, None]) * v_D).sum(axis=-1)


def attend(
    config: RecurrentDecoderConfig,
    times: Times,
    vectors: dict[str, Any],
    h_BND: jax.Array,
    source: Annotations,
    position_BN: jax.Array,
    segment_BN: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The context vector c = Σ_s a(s) h̄_s, and the weights a."""
    if is_additive(config):
        scores_BNS = additive_score(times("query", h_BND), source.keys_BSD, vectors["score"])
    else:
        scores_BNS = dot_score(h_BND, source.keys_BSD)
    visible_BNS = segment_BN[..., None] == source.segments_BS[:, None]
    if config.window != "global":
        length_BN = visible_BNS.sum(axis=-1)
        if config.window == "monotonic":  # A target that outruns its source stays at that one's end.
            centre_BN = jnp.minimum(position_BN, length_BN - 1)
        else:  # p = S sigmoid(vᵀ tanh(W h))
            centre_BN = length_BN * jax.nn.sigmoid((jnp.tanh(times("centre", h_BND)) * vectors["centre"]).sum(axis=-1))
        distance_BNS = source.positions_BS[:, None] - centre_BN[..., None]
        visible_BNS &= jnp.abs(distance_BNS) <= config.window_radius
    weights_BNS = jnp.where(visible_BNS, jax.nn.softmax(jnp.where(visible_BNS, scores_BNS, -1e30)), 0)
    if config.window == "predictive":  # A Gaussian with σ = D / 2, through which p gets its gradient.
        weights_BNS *= jnp.exp(-2 * (distance_BNS / config.window_radius) ** 2)
    values_BSD = source.values_BSD
    context_BND = jnp.einsum("BNS,BSD->BND", weights_BNS.astype(values_BSD.dtype), values_BSD)
    return context_BND.astype(jnp.float32), weights_BNS


def is_additive(config: RecurrentDecoderConfig) -> bool:
    return config.context == "bahdanau" or config.score == "concat"

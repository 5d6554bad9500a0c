"""Beam search in one compiled loop. Greedy search is a beam of one that stops at its first end token."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from configs.decoding import DecodeConfig

# (state, tokens_BN, parents_BN) -> (logits_BNV, state). Hypothesis n is the earlier `parents[n]`, then `tokens[n]`.
Extend = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


class Best(NamedTuple):
    """Each row's best hypothesis."""

    tokens_BT: Any
    length_B: Any  # Counts the end token.
    score_B: Any  # Log-probability over the length penalty.
    ended_B: Any  # False where the limit cut the hypothesis short.


class _Search(NamedTuple):
    step: jax.Array
    model: Any
    tokens_BNT: jax.Array
    last_BN: jax.Array
    parents_BN: jax.Array
    log_probability_BN: jax.Array
    best: Best
    done_B: jax.Array


def length_penalty(length: jax.Array, config: DecodeConfig) -> jax.Array:
    """Wu et al. (2016), which the paper uses, or the length itself. `length` counts the end token."""
    return ((5 + length) / 6 if config.normalization == "gnmt" else length * 1.0) ** config.length_penalty


def search(
    extend: Extend, model: Any, first_B: jax.Array, limit_B: jax.Array, room: int, end: int, config: DecodeConfig
) -> Best:
    """Row b follows `first[b]` with up to `limit[b]` <= `room` tokens; 0 marks padding. No row affects another."""
    rows, beam = len(limit_B), config.beam

    def advance(now: _Search) -> _Search:
        length = now.step + 1
        logits_BNV, model = extend(now.model, now.last_BN, now.parents_BN)
        vocab_size = logits_BNV.shape[-1]
        totals_BNV = now.log_probability_BN[..., None] + jax.nn.log_softmax(logits_BNV)
        ending_BN = jnp.where(now.step >= config.min_length, totals_BNV[..., end], -jnp.inf)
        continuing_BNV = jnp.where(jnp.arange(vocab_size) == end, -jnp.inf, totals_BNV)
        live_BN, choice_BN = lax.top_k(continuing_BNV.reshape(rows, -1), beam)
        # Reduced and not sliced: XLA would merge a slice into top_k, and then sort every candidate.
        highest_B, lowest_B = live_BN.max(axis=1), live_BN.min(axis=1)
        parents_BN, last_BN = jnp.divmod(choice_BN, vocab_size)
        tokens_BNT = jnp.take_along_axis(now.tokens_BNT, parents_BN[..., None], axis=1).at[..., now.step].set(last_BN)

        # A hypothesis may end only if that is among the `beam` likeliest moves. All have one length, so one can win.
        ending_B = ending_BN.max(axis=1)
        ending_BT = now.tokens_BNT[jnp.arange(rows), ending_BN.argmax(axis=1)].at[:, now.step].set(end)
        ended = Best(ending_BT, length, ending_B / length_penalty(length, config), True)
        best = _replace(now.best, ended, ~now.done_B & (ending_B >= lowest_B) & (ended.score_B > now.best.score_B))

        at_limit_B = length >= limit_B
        cut = Best(tokens_BNT[:, 0], length, highest_B / length_penalty(length, config), False)
        best = _replace(best, cut, ~now.done_B & at_limit_B & ~best.ended_B)

        # A log-probability only falls, so a live hypothesis can at best keep its own up to the limit.
        settled_B = best.ended_B & ((beam == 1) | (best.score_B >= highest_B / length_penalty(limit_B, config)))
        return _Search(
            length, model, tokens_BNT, last_BN, parents_BN, live_BN, best, now.done_B | at_limit_B | settled_B
        )

    zeros_BN = jnp.zeros((rows, beam), jnp.int32)
    tokens_BNT = jnp.zeros((rows, beam, room), jnp.int32)
    # All hypotheses start alike, so only the first may be extended.
    log_probability_BN = jnp.full((rows, beam), -jnp.inf).at[:, 0].set(0)
    nothing = Best(tokens_BNT[:, 0], zeros_BN[:, 0], jnp.full(rows, -jnp.inf), jnp.zeros(rows, bool))
    first = _Search(
        jnp.int32(0),
        model,
        tokens_BNT,
        zeros_BN + first_B[:, None],
        zeros_BN,
        log_probability_BN,
        nothing,
        limit_B == 0,
    )
    return lax.while_loop(lambda now: ~now.done_B.all(), advance, first).best


def _replace(old: Best, new: Best, where_B: jax.Array) -> Best:
    return Best(*(jnp.where(where_B.reshape(-1, *[1] * (a.ndim - 1)), b, a) for a, b in zip(old, new, strict=True)))

"""Beam search, one step at a time. Greedy search is a beam of one that stops at its first end token."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from attnlab.decoding.top import best_continuations
from configs.decoding import DecodeConfig

# (state, tokens_BN, parents_BN) -> (logits_BNV, state). Hypothesis n is the earlier `parents[n]`, then `tokens[n]`.
Extend = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


class Best(NamedTuple):
    """Each row's best hypothesis."""

    tokens_BT: Any
    length_B: Any  # Counts the end token.
    score_B: Any  # Log-probability over the length penalty. NaN if the model gave NaN, and the search gave up.
    ended_B: Any  # False where the limit cut the hypothesis short.


class Search(NamedTuple):
    """Every array, the model's too, has a row for each input. Rows need not be at the same step."""

    model: Any
    step_B: jax.Array
    limit_B: jax.Array
    tokens_BNT: jax.Array
    last_BN: jax.Array
    parents_BN: jax.Array
    log_probability_BN: jax.Array
    best: Best
    done_B: jax.Array


def length_penalty(length: jax.Array, config: DecodeConfig) -> jax.Array:
    """Wu et al. (2016), which the paper uses, or the length itself. `length` counts the end token."""
    return ((5 + length) / 6 if config.normalization == "gnmt" else length * 1.0) ** config.length_penalty


def begin(model: Any, first_B: jax.Array, limit_B: jax.Array, room: int, beam: int) -> Search:
    """Row b follows `first[b]` with up to `limit[b]` <= `room` tokens; 0 marks padding."""
    rows = len(limit_B)
    zeros_BN, tokens_BNT = jnp.zeros((rows, beam), jnp.int32), jnp.zeros((rows, beam, room), jnp.int32)
    # All hypotheses start alike, so only the first may be extended.
    log_probability_BN = jnp.full((rows, beam), -jnp.inf).at[:, 0].set(0)
    nothing = Best(tokens_BNT[:, 0], zeros_BN[:, 0], log_probability_BN[:, 0] - jnp.inf, jnp.zeros(rows, bool))
    last_BN = zeros_BN + first_B[:, None]
    return Search(
        model, zeros_BN[:, 0], limit_B, tokens_BNT, last_BN, zeros_BN, log_probability_BN, nothing, limit_B == 0
    )


def advance(now: Search, extend: Extend, end: int, config: DecodeConfig) -> Search:
    """Adds a token to every hypothesis. No row affects another."""
    rows, beam, room = now.tokens_BNT.shape
    length_B, is_new_BT = now.step_B + 1, jnp.arange(room) == now.step_B[:, None]
    logits_BNV, model = extend(now.model, now.last_BN, now.parents_BN)
    live_BN, parents_BN, last_BN, ending_BN = best_continuations(logits_BNV, now.log_probability_BN, end)
    lost_B = ~now.done_B & jnp.isnan(ending_BN).any(axis=1)
    ending_BN = jnp.where(now.step_B[:, None] >= config.min_length, ending_BN, -jnp.inf)
    # Reduced and not sliced: XLA would merge a slice into top_k, and then sort every candidate.
    highest_B, lowest_B = live_BN.max(axis=1), live_BN.min(axis=1)
    inherited_BNT = jnp.take_along_axis(now.tokens_BNT, parents_BN[..., None], axis=1)
    tokens_BNT = jnp.where(is_new_BT[:, None], last_BN[..., None], inherited_BNT)

    # A hypothesis may end only if that is among the `beam` likeliest moves. All have one length, so one can win.
    ending_B = ending_BN.max(axis=1)
    ending_BT = jnp.where(is_new_BT, end, now.tokens_BNT[jnp.arange(rows), ending_BN.argmax(axis=1)])
    ended = Best(ending_BT, length_B, ending_B / length_penalty(length_B, config), True)
    best = _replace(now.best, ended, ~now.done_B & (ending_B >= lowest_B) & (ended.score_B > now.best.score_B))

    at_limit_B = length_B >= now.limit_B
    cut = Best(tokens_BNT[:, 0], length_B, highest_B / length_penalty(length_B, config), False)
    best = _replace(best, cut, ~now.done_B & at_limit_B & ~best.ended_B)

    # A log-probability only falls, so a live hypothesis can at best keep its own up to the limit.
    settled_B = best.ended_B & ((beam == 1) | (best.score_B >= highest_B / length_penalty(now.limit_B, config)))
    done_B = now.done_B | at_limit_B | settled_B | lost_B
    best = best._replace(score_B=jnp.where(lost_B, jnp.nan, best.score_B))
    return Search(model, length_B, now.limit_B, tokens_BNT, last_BN, parents_BN, live_BN, best, done_B)


def _replace(old: Best, new: Best, where_B: jax.Array) -> Best:
    return Best(*(jnp.where(where_B.reshape(-1, *[1] * (a.ndim - 1)), b, a) for a, b in zip(old, new, strict=True)))

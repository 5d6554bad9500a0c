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
    """Each row's K best hypotheses, in order. Any that the limit cut short come after those that ended."""

    tokens_BKT: Any
    length_BK: Any  # Counts the end token.
    score_BK: Any  # Log-probability over the length penalty. -inf is none; NaN says that the model gave NaN.
    ended_BK: Any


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


def length_penalty(length: Any, config: DecodeConfig) -> Any:
    """Wu et al. (2016), which the paper uses, or the length itself. `length` counts the end token."""
    return ((5 + length) / 6 if config.normalization == "gnmt" else length * 1.0) ** config.length_penalty


def begin(model: Any, first_B: jax.Array, limit_B: jax.Array, room: int, beam: int, kept: int = 1) -> Search:
    """Row b follows `first[b]` with up to `limit[b]` <= `room` tokens; 0 marks padding."""
    rows = len(limit_B)
    zeros_BN, tokens_BNT = jnp.zeros((rows, beam), jnp.int32), jnp.zeros((rows, beam, room), jnp.int32)
    # All hypotheses start alike, so only the first may be extended.
    log_probability_BN = jnp.full((rows, beam), -jnp.inf).at[:, 0].set(0)
    nothing = Best(*(x[:, :kept] for x in (tokens_BNT, zeros_BN, zeros_BN - jnp.inf, zeros_BN > 0)))
    last_BN = zeros_BN + first_B[:, None]
    return Search(
        model, zeros_BN[:, 0], limit_B, tokens_BNT, last_BN, zeros_BN, log_probability_BN, nothing, limit_B == 0
    )


def advance(now: Search, extend: Extend, end: int, config: DecodeConfig) -> Search:
    """Adds a token to every hypothesis. No row affects another."""
    _, beam, room = now.tokens_BNT.shape
    length_B, is_new_BT = now.step_B + 1, jnp.arange(room) == now.step_B[:, None]
    logits_BNV, model = extend(now.model, now.last_BN, now.parents_BN)
    live_BN, parents_BN, last_BN, ending_BN = best_continuations(logits_BNV, now.log_probability_BN, end)
    lost_B = ~now.done_B & jnp.isnan(ending_BN).any(axis=1)
    ending_BN = jnp.where(now.step_B[:, None] >= config.min_length, ending_BN, -jnp.inf)
    # Reduced and not sliced: XLA would merge a slice into top_k, and then sort every candidate.
    highest_B, lowest_B = live_BN.max(axis=1), live_BN.min(axis=1)
    inherited_BNT = jnp.take_along_axis(now.tokens_BNT, parents_BN[..., None], axis=1)
    tokens_BNT = jnp.where(is_new_BT[:, None], last_BN[..., None], inherited_BNT)
    length_BN, penalty_B1 = length_B[:, None].repeat(beam, axis=1), length_penalty(length_B, config)[:, None]

    # A hypothesis may end only if that is among the `beam` likeliest moves.
    ending_BN = jnp.where(~now.done_B[:, None] & (ending_BN >= lowest_B[:, None]), ending_BN, -jnp.inf)
    ending_BNT = jnp.where(is_new_BT[:, None], end, now.tokens_BNT)
    ended = Best(ending_BNT, length_BN, ending_BN / penalty_B1, ending_BN > -jnp.inf)
    at_limit_B = length_B >= now.limit_B
    cut_BN = jnp.where((~now.done_B & at_limit_B)[:, None], live_BN, -jnp.inf)
    best = _merged(now.best, ended, Best(tokens_BNT, length_BN, cut_BN / penalty_B1, length_BN < 0))

    # A log-probability only falls, so a live hypothesis can at best keep its own up to the limit.
    is_unbeatable_B = best.score_BK[:, -1] >= highest_B / length_penalty(now.limit_B, config)
    done_B = now.done_B | at_limit_B | (best.ended_BK[:, -1] & ((beam == 1) | is_unbeatable_B)) | lost_B
    best = best._replace(score_BK=jnp.where(lost_B[:, None], jnp.nan, best.score_BK))
    return Search(model, length_B, now.limit_B, tokens_BNT, last_BN, parents_BN, live_BN, best, done_B)


def _merged(old: Best, *new: Best) -> Best:
    """As many as `old` has. Ranks are counted, because a CPU sorts slowly."""
    every = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, axis=1), old, *new)
    score_BC, ended_BC = jnp.where(jnp.isnan(every.score_BK), jnp.inf, every.score_BK), every.ended_BK
    ended_BC |= jnp.isnan(every.score_BK)  # So that a row that gave up keeps saying so.
    ours, theirs = (..., slice(None), None), (..., None, slice(None))
    is_earlier_CC = jnp.tri(score_BC.shape[1], k=-1, dtype=bool)
    scores_more_BCC = jnp.where(is_earlier_CC, score_BC[theirs] >= score_BC[ours], score_BC[theirs] > score_BC[ours])
    rank_BC = jnp.where(ended_BC[theirs] == ended_BC[ours], scores_more_BCC, ended_BC[theirs]).sum(axis=-1)
    chosen_BK = (rank_BC[:, None] == jnp.arange(old.score_BK.shape[1])[:, None]).argmax(axis=-1)
    return jax.tree.map(lambda x: jax.vmap(lambda row, chosen_K: row[chosen_K])(x, chosen_BK), every)

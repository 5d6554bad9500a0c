"""Searching a queue of inputs in one compiled loop, where a row that is done takes the next input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from attnlab.decoding.search import Best, Search

_REFILLS = 8  # New inputs come in once this share of the rows, as 1 in so many, is done.


class _Queue(NamedTuple):
    taken: jax.Array
    search: Search
    input_B: jax.Array  # Which input each row holds.
    results: Best  # For each input.


def search_queue(
    begin: Callable[[Any], Search], advance: Callable[[Search], Search], inputs: Any, count: jax.Array, rows: int
) -> Best:
    """The best hypotheses of each of the first `count` inputs, `rows` at a time. Any others must begin as done."""
    size = len(jax.tree.leaves(inputs)[0])
    if size <= rows:
        return lax.while_loop(lambda search: ~search.done_B.all(), advance, begin(inputs)).best
    fresh, begin = max(1, rows // _REFILLS), jax.jit(begin)  # So that it is traced once.

    def begin_from(first: Any) -> Search:
        return begin(
            jax.tree.map(lambda x: jnp.take(x, first + jnp.arange(fresh), 0, mode="fill", fill_value=0), inputs)
        )

    def refill_and_advance(now: _Queue) -> _Queue:
        [free] = jnp.nonzero(now.search.done_B, size=fresh)
        search = jax.tree.map(lambda old, new: old.at[free].set(new), now.search, begin_from(now.taken))
        input_B, taken = now.input_B.at[free].set(now.taken + jnp.arange(fresh)), now.taken + fresh
        wanted = jnp.where(taken < count, fresh, rows)
        search = lax.while_loop(lambda search: search.done_B.sum() < wanted, advance, search)
        results = jax.tree.map(lambda every, best: every.at[input_B].set(best, mode="drop"), now.results, search.best)
        return _Queue(taken, search, input_B, results)

    def zeros(like: Any, rows: int) -> Any:
        return jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), like)

    like = jax.eval_shape(begin_from, jnp.int32(0))
    empty = zeros(like, rows)._replace(done_B=jnp.ones(rows, bool))
    first = _Queue(jnp.int32(0), empty, jnp.full(rows, size), zeros(like.best, size))
    return lax.while_loop(lambda now: now.taken < count, refill_and_advance, first).results

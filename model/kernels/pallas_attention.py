"""Flash attention (Dao, 2023) over packed rows, as Pallas kernels. Interpreted and lowered, but never run on a GPU.

Masks come from segment ids, and tiles in which no query sees a key are skipped. A bias that depends only on the offset
is the same in every tile of a diagonal, so the kernels read one tile for each diagonal. XLA makes those from the
encoding's own `bias`, and carries their gradient back to its parameters.

It needs Pallas's Triton back end, which jax 0.12 no longer has. Nothing else depends on this file.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl

from model.dropout import keeps, salted
from model.kernels.problem import Problem

_TILE, _LEAST = 64, 16  # Triton multiplies only powers of two, from 16.
_FLOOR = -1e30


class _Static(NamedTuple):
    tile: int
    scale: float
    causal: bool
    rate: float
    queries: int  # Before padding, which dropout must not depend on.
    keys: int
    interpret: bool


class _Inputs(NamedTuple):
    """Arrays outside a kernel. Inside one, references to those of one row and head."""

    query: Any  # [B, H, T, K]
    key: Any
    value: Any
    bias: Any  # [1, H, diagonals, tile, tile], or None.
    query_segments: Any  # [B, 1, T]
    key_segments: Any
    key_span: Any  # [B, 1, query tiles, 2]: the first key tile that each sees, and one past the last.
    query_span: Any  # The same for each key tile.
    salt: Any  # [B, H, 3]: dropout's key, and the index of the head's first weight. None without dropout.


def attend(problem: Problem, interpret: bool) -> jax.Array:
    (rows, heads, queries, key_size), (_, _, keys, value_size) = problem.query_BHTK.shape, problem.value_BHSV.shape
    mask, noise, tile = problem.mask, problem.noise, min(_TILE, _power_of_two(max(queries, keys)))

    def padded(x: jax.Array, size: int = 0) -> jax.Array:
        widths = [(0, 0), (0, 0), (0, -x.shape[2] % tile)]
        return jnp.pad(x, [*widths, (0, _power_of_two(size) - size)] if size else widths)

    query_segments, key_segments = padded(mask.query_segments_BT[:, None]), padded(mask.key_segments_BS[:, None])
    meet_B1NM = _tiles_that_meet(query_segments, key_segments, tile, mask.causal)
    bias = salt = None
    if block := problem.bias.block:
        firsts = tile * jnp.arange(0 if mask.causal else 1 - meet_B1NM.shape[3], meet_B1NM.shape[2])
        bias = jax.vmap(lambda first: block(first, tile, tile), out_axes=2)(firsts).astype(jnp.float32)
    if noise is not None:
        first_1H1 = (jnp.arange(heads) * queries * keys).astype(jnp.uint32)[None, :, None]
        salt = jnp.dstack([salted(noise, problem.place)[:, None].repeat(heads, 1), first_1H1.repeat(rows, 0)])
    inputs = _Inputs(
        *(padded(problem.query_BHTK, key_size), padded(problem.key_BHSK, key_size)),
        *(padded(problem.value_BHSV, value_size), bias, query_segments, key_segments),
        *(_span(meet_B1NM), _span(meet_B1NM.swapaxes(2, 3)), salt),
    )
    rate = 0.0 if noise is None else float(noise.rate)
    static = _Static(tile, problem.d_k**-0.5, mask.causal, rate, queries, keys, interpret)
    return _attention(static, inputs)[:, :, :queries, :value_size]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attention(static: _Static, inputs: _Inputs) -> jax.Array:
    return _forward(static, inputs)[0]


def _forward(static: _Static, inputs: _Inputs) -> tuple[jax.Array, Any]:
    lead = inputs.query.shape[:3]
    shapes = [((*lead, inputs.value.shape[3]), inputs.query.dtype), (lead, jnp.float32)]
    output, log_total = _launch(_output_kernel, static, inputs, shapes, static.tile)
    return output, (inputs, output, log_total)


def _backward(static: _Static, saved: Any, d_output: jax.Array) -> tuple[_Inputs]:
    inputs, output, log_total = saved
    rows, heads = inputs.query.shape[:2]
    given = inputs, d_output, log_total, (d_output.astype(jnp.float32) * output).sum(axis=-1)
    [d_query] = _launch(_query_kernel, static, given, [(inputs.query.shape, inputs.query.dtype)], static.tile)
    # Each head of a group gives its own share, so that no two programs write to one place.
    shapes = [((rows, heads, *x.shape[2:]), x.dtype) for x in (inputs.key, inputs.value)]
    d_key, d_value = (
        x.reshape(rows, inputs.key.shape[1], -1, *x.shape[2:]).sum(axis=2)
        for x in _launch(_key_kernel, static, given, shapes, static.tile)
    )
    d_bias = None
    if inputs.bias is not None:
        [shares] = _launch(_bias_kernel, static, given, [((rows, *inputs.bias.shape[1:]), jnp.float32)], None)
        d_bias = shares.sum(axis=0, keepdims=True)
    return (_Inputs(d_query, d_key, d_value, d_bias, *[None] * 5),)


_attention.defvjp(_forward, _backward)


def _output_kernel(static: _Static, refs: _Inputs, output: Any, log_total: Any) -> None:
    i = pl.program_id(2)

    def add_keys(j: jax.Array, so_far: Any) -> Any:
        highest, total, weighted = so_far
        scores, allowed = _scores(static, refs, i, j)
        new_highest = jnp.maximum(highest, scores.max(axis=1))
        exps, shrink = jnp.where(allowed, jnp.exp(scores - new_highest[:, None]), 0), jnp.exp(highest - new_highest)
        more = _dot(_dropped(static, refs, i, j, exps), _tile(static, refs.value, j), 1, 0)
        return new_highest, total * shrink + exps.sum(axis=1), weighted * shrink[:, None] + more

    zeros = jnp.zeros(static.tile, jnp.float32)
    nothing = zeros + _FLOOR, zeros, jnp.zeros(output.shape, jnp.float32)
    highest, total, weighted = lax.fori_loop(refs.key_span[i, 0], refs.key_span[i, 1], add_keys, nothing)
    total = jnp.maximum(total, 1)  # It is less only for a query that sees nothing.
    output[...], log_total[...] = (weighted / total[:, None]).astype(output.dtype), highest + jnp.log(total)


def _query_kernel(static: _Static, given: Any, d_query: Any) -> None:
    i, refs = pl.program_id(2), given[0]

    def add_keys(j: jax.Array, total: jax.Array) -> jax.Array:
        return total + _dot(_tile_gradients(static, given, i, j)[1], _tile(static, refs.key, j), 1, 0)

    total = lax.fori_loop(refs.key_span[i, 0], refs.key_span[i, 1], add_keys, jnp.zeros(d_query.shape, jnp.float32))
    d_query[...] = (total * static.scale).astype(d_query.dtype)


def _key_kernel(static: _Static, given: Any, d_key: Any, d_value: Any) -> None:
    j, refs, d_output = pl.program_id(2), given[0], given[1]

    def add_queries(i: jax.Array, totals: Any) -> Any:
        weights, d_scores = _tile_gradients(static, given, i, j)
        for_key = _dot(d_scores, _tile(static, refs.query, i), 0, 0)
        return totals[0] + for_key, totals[1] + _dot(weights, _tile(static, d_output, i), 0, 0)

    nothing = jnp.zeros(d_key.shape, jnp.float32), jnp.zeros(d_value.shape, jnp.float32)
    for_key, for_value = lax.fori_loop(refs.query_span[j, 0], refs.query_span[j, 1], add_queries, nothing)
    d_key[...], d_value[...] = (for_key * static.scale).astype(d_key.dtype), for_value.astype(d_value.dtype)


def _bias_kernel(static: _Static, given: Any, d_bias: Any) -> None:
    refs = given[0]
    below = pl.program_id(2) - _main_diagonal(static, refs)

    def add_tile(i: jax.Array, total: jax.Array) -> jax.Array:
        meets = (refs.key_span[i, 0] <= i - below) & (i - below < refs.key_span[i, 1])
        return lax.cond(meets, lambda: total + _tile_gradients(static, given, i, i - below)[1], lambda: total)

    d_bias[...] = lax.fori_loop(0, refs.key_span.shape[0], add_tile, jnp.zeros(d_bias.shape, jnp.float32))


def _scores(static: _Static, refs: _Inputs, i: Any, j: Any) -> tuple[jax.Array, jax.Array]:
    scores = _dot(_tile(static, refs.query, i), _tile(static, refs.key, j), 1, 1) * static.scale
    if refs.bias is not None:
        scores += refs.bias[i - j + _main_diagonal(static, refs)]
    key_segments = _tile(static, refs.key_segments, j)[None, :]
    allowed = (_tile(static, refs.query_segments, i)[:, None] == key_segments) & (key_segments > 0)
    if static.causal:
        allowed &= _slots(static, j, 1) <= _slots(static, i, 0)
    return jnp.where(allowed, scores, _FLOOR), allowed


def _tile_gradients(static: _Static, given: Any, i: Any, j: Any) -> tuple[jax.Array, jax.Array]:
    """A tile's weights after dropout, and the gradient of its scores."""
    refs, d_output, log_total, along_output = given
    scores, allowed = _scores(static, refs, i, j)
    weights = jnp.where(allowed, jnp.exp(scores - _tile(static, log_total, i)[:, None]), 0)
    dropped = _dropped(static, refs, i, j, weights)
    d_dropped = _dot(_tile(static, d_output, i), _tile(static, refs.value, j), 1, 1)
    return dropped, dropped * d_dropped - weights * _tile(static, along_output, i)[:, None]


def _dropped(static: _Static, refs: _Inputs, i: Any, j: Any, weights: jax.Array) -> jax.Array:
    if refs.salt is None:
        return weights
    index = (_slots(static, i, 0) * static.keys + _slots(static, j, 1)).astype(jnp.uint32) + refs.salt[2]
    return jnp.where(keeps(index, refs.salt[0], refs.salt[1], static.rate), weights / (1 - static.rate), 0)


def _main_diagonal(static: _Static, refs: _Inputs) -> int:
    return 0 if static.causal else refs.query_span.shape[0] - 1


def _tile(static: _Static, ref: Any, index: Any) -> jax.Array:
    return ref[pl.ds(index * static.tile, static.tile)]


def _slots(static: _Static, index: Any, axis: int) -> jax.Array:
    return index * static.tile + lax.broadcasted_iota(jnp.int32, (static.tile, static.tile), axis)


def _dot(left: jax.Array, right: jax.Array, left_axis: int, right_axis: int) -> jax.Array:
    dimensions = ((left_axis,), (right_axis,)), ((), ())
    return lax.dot_general(left.astype(right.dtype), right, dimensions, preferred_element_type=jnp.float32)


def _launch(kernel: Callable[..., None], static: _Static, inputs: Any, outputs: list[Any], part: int | None) -> Any:
    """A program for each row, head and `part` of the outputs' third axis. It sees its row's and head's inputs whole."""
    rows, heads, length = outputs[0][0][:3]
    arrays, structure = jax.tree.flatten(inputs)

    def whole(x: jax.Array) -> pl.BlockSpec:
        # An input with fewer rows or heads is shared among them.
        def place(row: Any, head: Any, _: Any) -> Any:
            return lax.div(row, rows // x.shape[0]), lax.div(head, heads // x.shape[1]), *[0] * (x.ndim - 2)

        return pl.BlockSpec((None, None, *x.shape[2:]), place)

    def own(shape: tuple[int, ...]) -> pl.BlockSpec:
        return pl.BlockSpec((None, None, part, *shape[3:]), lambda *program: (*program, *[0] * (len(shape) - 3)))

    options: dict[str, Any] = {"interpret": True}
    if not static.interpret:
        from jax.experimental.pallas import triton

        options = {"compiler_params": triton.CompilerParams(num_warps=4, num_stages=2)}
    return pl.pallas_call(
        lambda *refs: kernel(static, jax.tree.unflatten(structure, refs[: len(arrays)]), *refs[len(arrays) :]),
        grid=(rows, heads, length // (part or 1)),
        in_specs=list(map(whole, arrays)),
        out_specs=[own(shape) for shape, _ in outputs],
        out_shape=[jax.ShapeDtypeStruct(*each) for each in outputs],
        name=f"attention{kernel.__name__}",
        **options,
    )(*arrays)


def _tiles_that_meet(query_segments: jax.Array, key_segments: jax.Array, tile: int, causal: bool) -> jax.Array:
    """[B, 1, query tiles, key tiles], true where the ranges of their segments overlap."""

    def ends(segments: jax.Array) -> tuple[jax.Array, jax.Array]:
        tiles = segments.reshape(len(segments), 1, -1, tile)
        return tiles.min(axis=-1, where=tiles > 0, initial=2**30), tiles.max(axis=-1)

    (query_low, query_high), (key_low, key_high) = ends(query_segments), ends(key_segments)
    meet = (query_low[..., None] <= key_high[:, :, None]) & (key_low[:, :, None] <= query_high[..., None])
    return jnp.tril(meet) if causal else meet


def _span(meet: jax.Array) -> jax.Array:
    index = jnp.arange(meet.shape[-1])
    return jnp.stack([jnp.where(meet, index, len(index)).min(-1), jnp.where(meet, index + 1, 0).max(-1)], axis=-1)


def _power_of_two(size: int) -> int:
    return max(_LEAST, 1 << (size - 1).bit_length())

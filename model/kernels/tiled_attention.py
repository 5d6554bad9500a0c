"""Attention in memory that grows linearly with length (Rabe and Staats, 2021), from any kernel for a whole problem.

Queries go a tile at a time. A tile's mask and bias are made when it comes, and its weights again in the backward pass.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from model.bias import Bias
from model.kernels.problem import Problem, Solve
from model.sequences import Mask, segment_mask

# Under a causal mask, each of so many bands of tiles leaves out the keys after it. Each is compiled by itself.
_BANDS = 4


def attend(problem: Problem, tile: int, whole: Solve) -> jax.Array:
    (_, heads, queries, _), keys, mask = problem.query_BHTK.shape, problem.key_BHSK.shape[2], problem.mask
    tiles = -(-queries // tile)
    query_BHTK = jnp.pad(problem.query_BHTK, ((0, 0), (0, 0), (0, tiles * tile - queries), (0, 0)))
    segments_BT = jnp.pad(mask.query_segments_BT, ((0, 0), (0, tiles * tile - queries)))

    def one_tile(key_BHSK: jax.Array, value_BHSV: jax.Array, first: Any) -> jax.Array:
        seen = key_BHSK.shape[2]
        query_T1, key_S = (first + jnp.arange(tile))[:, None], jnp.arange(seen)
        allowed_BTS = segment_mask(
            lax.dynamic_slice_in_dim(segments_BT, first, tile, 1), mask.key_segments_BS[:, :seen]
        )
        part = problem._replace(
            query_BHTK=lax.dynamic_slice_in_dim(query_BHTK, first, tile, 2),
            key_BHSK=key_BHSK,
            value_BHSV=value_BHSV,
            mask=Mask(allowed_BTS & (key_S <= query_T1) if mask.causal else allowed_BTS),
            numbering=(jnp.arange(heads)[:, None, None] * queries + query_T1) * keys + key_S,
            bias=Bias(problem.bias.block and problem.bias.block(first, tile, seen)),
        )
        return whole(part)

    bands, ends = [], np.linspace(0, tiles, min(tiles, _BANDS if mask.causal else 1) + 1).astype(int).tolist()
    for start, end in itertools.pairwise(ends):
        seen = end * tile if mask.causal else keys
        of_band = functools.partial(one_tile, problem.key_BHSK[:, :, :seen], problem.value_BHSV[:, :, :seen])
        bands.append(lax.map(jax.checkpoint(of_band, prevent_cse=False), tile * jnp.arange(start, end)))
    heads_BHNTV = jnp.moveaxis(jnp.concatenate(bands), 0, 2)
    return heads_BHNTV.reshape(*heads_BHNTV.shape[:2], tiles * tile, -1)[:, :, :queries]

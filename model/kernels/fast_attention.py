"""Which kernel computes an attention."""

from collections.abc import Callable

import jax

from model.compute import Compute
from model.kernels import cudnn_attention, tiled_attention
from model.kernels.problem import Problem


def heads(compute: Compute, problem: Problem, plain: Callable[[Problem], tuple[jax.Array, jax.Array]]) -> jax.Array:
    """What `plain` gives first. Only the rows of queries that are padding may differ."""

    def whole(problem: Problem) -> jax.Array:
        return (
            cudnn_attention.attend(compute, problem) if cudnn_attention.applies(compute, problem) else plain(problem)[0]
        )

    if problem.mask.query_segments_BT is None or not problem.bias.comes_in_blocks:
        return whole(problem)
    if compute.attention == "pallas" and (problem.bias.by_offset or problem.bias.dense_BHTS is None):
        from model.kernels import pallas_attention  # Pallas is slow to import.

        return pallas_attention.attend(problem, compute.interpret)
    if compute.tile and problem.query_BHTK.shape[2] > max(
        2 * compute.tile, 0 if problem.mask.causal else compute.whole
    ):
        return tiled_attention.attend(problem, compute.tile, whole)
    return whole(problem)

"""cuDNN's fused attention. It equals `model.attention.attend`, and stores no weights."""

import jax
import jax.numpy as jnp

from model.compute import Compute
from model.kernels.problem import Problem


def applies(compute: Compute, problem: Problem) -> bool:
    _, heads, queries, key_size = problem.query_BHTK.shape
    _, _, keys, value_size = problem.value_BHSV.shape
    accepted = value_size <= key_size <= 128 and key_size % 8 == 0 and queries % 2 == keys % 2 == 0
    faster = queries >= 32 and (heads * key_size >= 256 or min(queries, keys) >= 128)
    wanted = {"cudnn": True, "emulated": True, "auto": faster}.get(compute.attention, False)
    return accepted and wanted and problem.noise is None


def attend(compute: Compute, problem: Problem) -> jax.Array:
    query_BHTK, mask_BTS, bias_BHTS = problem.query_BHTK, problem.mask.dense_BTS, problem.bias.dense_BHTS
    # A query with no allowed key gives NaN gradients in cuDNN. So it sees every key. It is padding, whose output
    # nothing reads, and zeroing that as the plain version does would cost another pass.
    mask_BTS |= ~mask_BTS.any(-1, keepdims=True)
    # Values must be as wide as keys.
    value_size = problem.value_BHSV.shape[-1]
    value_BHSK = jnp.pad(problem.value_BHSV, [(0, 0)] * 3 + [(0, query_BHTK.shape[-1] - value_size)])
    heads_BTHK = jax.nn.dot_product_attention(
        query_BHTK.swapaxes(1, 2),
        problem.key_BHSK.swapaxes(1, 2),
        value_BHSK.swapaxes(1, 2),
        bias=None if bias_BHTS is None else bias_BHTS.astype(query_BHTK.dtype),
        mask=mask_BTS[:, None],
        scale=problem.d_k**-0.5,
        implementation="xla" if compute.attention == "emulated" else "cudnn",
    )
    return heads_BTHK[..., :value_size].swapaxes(1, 2)

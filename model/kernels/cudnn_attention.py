"""cuDNN's fused attention. It equals `model.attention.attention_weights` times the values, and stores no weights."""

import jax
import jax.numpy as jnp

from model.cache import Memory
from model.compute import Compute


def applies(compute: Compute, query_BHTK: jax.Array, memory: Memory) -> bool:
    _, heads, queries, key_size = query_BHTK.shape
    _, _, keys, value_size = memory.value_BHSV.shape
    accepted = value_size <= key_size <= 128 and key_size % 8 == 0 and queries % 2 == keys % 2 == 0
    faster = queries >= 32 and (heads * key_size >= 256 or min(queries, keys) >= 128)
    return accepted and {"cudnn": True, "emulated": True, "auto": faster}.get(compute.attention, False)


def attend(
    compute: Compute, query_BHTK: jax.Array, memory: Memory, d_k: int, mask_BTS: jax.Array, bias_BHTS: jax.Array | None
) -> jax.Array:
    # A query with no allowed key gives NaN gradients in cuDNN. So it sees every key. It is padding, whose output
    # nothing reads, and zeroing that as the plain version does would cost another pass.
    mask_BTS |= ~mask_BTS.any(-1, keepdims=True)
    # Values must be as wide as keys.
    value_size = memory.value_BHSV.shape[-1]
    value_BHSK = jnp.pad(memory.value_BHSV, [(0, 0)] * 3 + [(0, query_BHTK.shape[-1] - value_size)])
    heads_BTHK = jax.nn.dot_product_attention(
        query_BHTK.swapaxes(1, 2),
        memory.key_BHSK.swapaxes(1, 2),
        value_BHSK.swapaxes(1, 2),
        bias=None if bias_BHTS is None else bias_BHTS.astype(query_BHTK.dtype),
        mask=mask_BTS[:, None],
        scale=d_k**-0.5,
        implementation="xla" if compute.attention == "emulated" else "cudnn",
    )
    return heads_BTHK[..., :value_size].swapaxes(1, 2)

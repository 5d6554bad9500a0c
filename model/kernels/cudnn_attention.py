"""cuDNN's fused attention. It equals `model.attention.attention_weights` times the values, and stores no weights."""

import jax

from model.compute import Compute


def applies(compute: Compute, query_BHTK: jax.Array, value_BHSV: jax.Array) -> bool:
    _, heads, queries, key_size = query_BHTK.shape
    _, _, keys, value_size = value_BHSV.shape
    accepted = key_size == value_size and key_size % 8 == 0 and key_size <= 128 and queries % 2 == keys % 2 == 0
    faster = queries >= 32 and (heads * key_size >= 256 or min(queries, keys) >= 128)
    return accepted and (compute.attention == "cudnn" or (compute.attention == "auto" and faster))


def attend(
    query_BHTK: jax.Array, key_BHSK: jax.Array, value_BHSV: jax.Array, mask_BTS: jax.Array, bias_BHTS: jax.Array | None
) -> jax.Array:
    # A query with no allowed key gives NaN gradients in cuDNN. So it sees every key. It is padding, whose output
    # nothing reads, and zeroing that as the plain version does would cost another pass.
    has_key_BT1 = mask_BTS.any(-1, keepdims=True)
    heads_BTHV = jax.nn.dot_product_attention(
        query_BHTK.swapaxes(1, 2),
        key_BHSK.swapaxes(1, 2),
        value_BHSV.swapaxes(1, 2),
        bias=None if bias_BHTS is None else bias_BHTS.astype(query_BHTK.dtype),
        mask=(mask_BTS | ~has_key_BT1)[:, None],
        implementation="cudnn",
    )
    return heads_BTHV.swapaxes(1, 2)

"""Dropout whose mask is an integer hash of a row's key, the place in the model and the element's index.

Unlike `nn.Dropout`, it takes a traced rate, gives a row the same mask on whichever device it lands, and costs two
multiplications an element, which fuse into the neighbouring operation.
"""

import math
import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Noise(NamedTuple):
    """The randomness of a training step. Keys are uint32 key data."""

    keys_B2: jax.Array  # One for each row.
    rate: jax.Array | float
    batch_key_2: Any = None  # The same for every row, on every device.


def dropout(x: jax.Array, noise: Noise | None, place: tuple[str, ...]) -> jax.Array:
    """Zeroes each element with probability `noise.rate` and scales up the rest. No noise means evaluation."""
    if noise is None:
        return x
    rate = jnp.asarray(noise.rate, jnp.float32)
    keep = _uniform_24_bits(noise.keys_B2, "/".join(place), x.shape) >= (rate * 2**24).astype(jnp.uint32)
    # Scaled in float32: bfloat16 would round 1 / 0.9 to 1.109, and shrink every activation in training.
    return jnp.where(keep, x.astype(jnp.float32) * (1 / (1 - rate)), 0).astype(x.dtype)


def _uniform_24_bits(keys_B2: jax.Array, place: str, shape: tuple[int, ...]) -> jax.Array:
    salt = np.array([zlib.crc32(place.encode()), zlib.crc32(place[::-1].encode())], np.uint32)
    offset, flips = (keys_B2 ^ salt).T.reshape(2, -1, *[1] * (len(shape) - 1))
    bits = jnp.arange(math.prod(shape[1:]), dtype=jnp.uint32).reshape(shape[1:]) + offset
    # The shifts and multipliers are those of Chris Wellons's lowbias32 hash.
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D) ^ flips
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits >> 8

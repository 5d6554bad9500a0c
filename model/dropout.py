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

    def for_two_passes(self) -> "Noise":
        """For a batch that is followed by its copy. Swapping a key's random halves gives another."""
        return self._replace(keys_B2=jnp.concatenate([self.keys_B2, self.keys_B2[:, ::-1]]))


def noise_in(chance: Any) -> Noise | None:
    return chance if isinstance(chance, Noise) else None


def dropout(x: jax.Array, noise: Noise | None, place: tuple[str, ...], numbering: Any = None) -> jax.Array:
    """Zeroes each element with probability `noise.rate` and scales up the rest. No noise means evaluation.

    If x is part of a larger array, `numbering` gives the index that each element of a row has there.
    """
    if noise is None:
        return x
    if numbering is None:
        numbering = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32).reshape(x.shape[1:])
    rate = jnp.asarray(noise.rate, jnp.float32)
    offset, flips = salted(noise, place).T.reshape(2, -1, *[1] * (x.ndim - 1))
    keep = keeps(numbering.astype(jnp.uint32), offset, flips, rate)
    # Scaled in float32: bfloat16 would round 1 / 0.9 to 1.109, and shrink every activation in training.
    return jnp.where(keep, x.astype(jnp.float32) * (1 / (1 - rate)), 0).astype(x.dtype)


def salted(noise: Noise, place: tuple[str, ...]) -> jax.Array:
    """Each row's key for one place in the model."""
    name = "/".join(place)
    return noise.keys_B2 ^ np.array([zlib.crc32(name.encode()), zlib.crc32(name[::-1].encode())], np.uint32)


def keeps(index: jax.Array, offset: jax.Array, flips: jax.Array, rate: Any) -> jax.Array:
    bits = index + offset
    # The shifts and multipliers are those of Chris Wellons's lowbias32 hash.
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D) ^ flips
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits >> 8 >= jnp.uint32(jnp.float32(rate) * 2**24)

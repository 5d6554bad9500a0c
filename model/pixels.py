"""Images as a model takes them."""

from typing import Any

import jax
import jax.numpy as jnp


def centred(pixels_BYXC: jax.Array, dtype: Any) -> jax.Array:
    """From 0 to 255, to -1 to 1."""
    return (pixels_BYXC.astype(jnp.float32) / 127.5 - 1).astype(dtype)


def tiled(x_BYXD: jax.Array, side: int) -> jax.Array:
    """[B, Y / side, X / side, side², D]: squares, and the places in each, row by row."""
    images, rows, columns, size = x_BYXD.shape
    squares = x_BYXD.reshape(images, rows // side, side, columns // side, side, size).swapaxes(2, 3)
    return squares.reshape(*squares.shape[:3], side * side, size)


def untiled(squares: jax.Array, side: int) -> jax.Array:
    images, rows, columns, _, size = squares.shape
    return (
        squares.reshape(images, rows, columns, side, side, size).swapaxes(2, 3).reshape(images, rows * side, -1, size)
    )

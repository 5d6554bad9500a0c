"""Su et al. (2021), "RoFormer". Rotates pair m of each query's and key's channels by its position times ω_m.

`half` pairs channel m with m + d/2, as Llama does; `interleaved` pairs 2m with 2m + 1, as GPT-J does.
Extensions stretch a model trained at length L to `factor` = f times that:

    linear (Chen et al., 2023)   ω / f
    ntk                          base · f^(d / (d - 2))
    yarn (Peng et al., 2023)     ω (1 - g + g / f), where g ramps from 0 at the pair that turns 32 times in L to 1 at
                                 the pair that turns once; queries and keys are multiplied by 1 + 0.1 ln f
"""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from model.positions.base import Position, angles, frequencies, require


def rotate(x_BHTK: jax.Array, turned_BTM: jax.Array, interleaved: bool, gain: jax.Array | float = 1.0) -> jax.Array:
    """Rotates the first M pairs of channels, and multiplies them by `gain`."""
    pairs, lead = turned_BTM.shape[-1], x_BHTK.shape[:-1]
    cos, sin = ((wave(turned_BTM) * gain)[:, None] for wave in (jnp.cos, jnp.sin))
    axis, shape = (-1, (pairs, 2)) if interleaved else (-2, (2, pairs))
    a, b = jnp.unstack(x_BHTK[..., : 2 * pairs].reshape(*lead, *shape), axis=axis)
    rotated = jnp.stack([a * cos - b * sin, b * cos + a * sin], axis).reshape(*lead, -1).astype(x_BHTK.dtype)
    return jnp.concatenate([rotated, x_BHTK[..., 2 * pairs :]], axis=-1)


class RoPE(Position):
    base: float = 10_000.0
    layout: Literal["half", "interleaved"] = "half"
    fraction: float = 1.0  # The share of channels that rotate.
    extension: Literal["none", "linear", "ntk", "yarn"] = "none"
    factor: float = 1.0
    original_length: int = 0  # YaRN's L; 0 is the trained length, or in a fine-tune with YaRN the parent's.

    shift_invariant = True
    adjustable = ("base", "extension", "factor", "original_length")

    @property
    def size(self) -> int:
        return int(self.site.key_size * self.fraction) // 2 * 2

    def check(self) -> None:
        require(self.base > 1, "base must be above 1")
        require(self.fraction <= 1 and self.size >= 2, "fraction must be at most 1, and cover two channels")
        require(self.factor >= 1, "factor must be at least 1")
        require((self.factor > 1) == (self.extension != "none"), "extension and a factor above 1 need each other")
        require(self.extension != "ntk" or self.size > 2, "ntk needs more than two rotating channels")

    def rates(self) -> np.ndarray:
        d, f, rates = self.size, self.factor, frequencies(self.size, self.base)
        if self.extension == "ntk":
            return frequencies(d, self.base * f ** (d / (d - 2)))
        if self.extension == "yarn":
            length = self.original_length or self.site.original_length or self.site.trained_length
            low, high = d * np.log(length / (2 * np.pi * np.array([32, 1]))) / (2 * np.log(self.base))
            low, high = max(np.floor(low), 0), min(np.ceil(high), d - 1)
            ramp = np.clip((np.arange(d // 2) - low) / max(high - low, 1e-3), 0, 1)
            return rates * (1 - ramp + ramp / f)
        return rates / f

    def qk(
        self, query_BHTK: jax.Array, key_BHTK: jax.Array, x_BTD: jax.Array, positions_BT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        gain = 1 + 0.1 * float(np.log(self.factor)) if self.extension == "yarn" else 1.0
        turned_BTM, interleaved = angles(positions_BT, self.rates()), self.layout == "interleaved"
        return rotate(query_BHTK, turned_BTM, interleaved, gain), rotate(key_BHTK, turned_BTM, interleaved, gain)

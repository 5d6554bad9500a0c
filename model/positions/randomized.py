"""Ruoss et al. (2023), "Randomized Positional Encodings". Position i becomes the i-th of a sorted sample of ids.

The sample is drawn from [0, range) without replacement: once for each batch in training, and once for each example
otherwise. Its size is the trained length, stretched for a longer example. The paper uses each sequence's own length,
which would tell a decoder where to stop. Positions past the sample go on from `range`.
"""

import dataclasses

import jax
import jax.numpy as jnp

from model.dropout import Noise
from model.positions.base import require
from model.positions.remapping import Draw, Remapping


@dataclasses.dataclass(frozen=True)
class Randomized(Remapping):
    range: int = 2048

    length_setting = "range"

    def check(self) -> None:
        require(self.range > 0, "range must be at least 1")

    def ids_needed(self) -> int:
        return 2 * self.range

    def max_length(self, ids: float) -> float:
        require(ids >= self.ids_needed(), f"{self.of} must represent twice as many positions as range")
        return self.range

    def in_training(self, positions_BT: jax.Array, segments_BT: jax.Array, noise: Noise) -> jax.Array:
        return self._sample(noise.batch_key_2, jnp.float32(1))[positions_BT]

    def in_evaluation(self, positions_BT: jax.Array, draw: Draw) -> jax.Array:
        return jnp.take_along_axis(jax.vmap(self._sample)(*draw), positions_BT, axis=1, mode="clip")

    def _sample(self, key_data: jax.Array, stretch: jax.Array) -> jax.Array:
        size, place = jnp.round(self.site.trained_length * stretch).astype(jnp.int32), jnp.arange(self.range)
        shuffled = jax.random.permutation(self.own_key(key_data), self.range)
        return jnp.sort(jnp.where(place < size, shuffled, self.range + place - size))

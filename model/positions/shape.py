"""Kiyono et al. (2021), "SHAPE: Shifted Absolute Position Embedding". Position i becomes i + o.

In training o is uniform in [0, max_offset), for each sequence, and for source and target apart. Otherwise it is
max_offset, as in the authors' code.
"""

import dataclasses

import jax
import jax.numpy as jnp

from model.dropout import Noise
from model.positions.base import require
from model.positions.remapping import Draw, Remapping


@dataclasses.dataclass(frozen=True)
class Shape(Remapping):
    max_offset: int = 500

    def check(self) -> None:
        require(self.max_offset > 0, "max_offset must be at least 1")

    def ids_needed(self) -> int:
        return self.site.max_length + self.max_offset

    def max_length(self, ids: float) -> float:
        require(ids > self.max_offset, f"{self.of} must represent more positions than max_offset")
        return ids - self.max_offset

    def in_training(self, positions_BT: jax.Array, segments_BT: jax.Array, noise: Noise) -> jax.Array:
        def offsets_by_segment(key_data: jax.Array) -> jax.Array:
            return jax.random.randint(self.own_key(key_data), (segments_BT.shape[1] + 1,), 0, self.max_offset)

        return positions_BT + jnp.take_along_axis(jax.vmap(offsets_by_segment)(noise.keys_B2), segments_BT, axis=1)

    def in_evaluation(self, positions_BT: jax.Array, draw: Draw) -> jax.Array:
        return positions_BT + self.max_offset

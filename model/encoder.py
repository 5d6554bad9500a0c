"""The encoder: section 3.1 of Vaswani et al. (2017)."""

import jax

from model.sequences import Mask
from model.stack import Chance, Stack


class Encoder(Stack):
    """Every position attends to its whole sequence. The input is vectors, from whichever front end."""

    def __call__(self, x_BSD: jax.Array, positions_BS: jax.Array, segments_BS: jax.Array, chance: Chance) -> jax.Array:
        ids_BS = self.position_ids(positions_BS, segments_BS, chance)
        return self.run(x_BSD, ids_BS, Mask.of(segments_BS, segments_BS), chance)[0]

"""The encoder: section 3.1 of Vaswani et al. (2017)."""

import jax

from model.dropout import Noise
from model.sequences import segment_mask
from model.stack import Stack


class Encoder(Stack):
    """Every position attends to its whole sequence. The input is vectors, from whichever front end."""

    def __call__(
        self, x_BSD: jax.Array, positions_BS: jax.Array, segments_BS: jax.Array, noise: Noise | None = None
    ) -> jax.Array:
        return self.run(x_BSD, positions_BS, segment_mask(segments_BS, segments_BS), noise)[0]

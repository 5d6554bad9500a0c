"""The recurrent encoder of Sutskever et al. (2014), or the two-directional one of Bahdanau et al. (2015)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.baselines import Seq2SeqConfig
from model.baselines.cells import CELLS
from model.baselines.layer import Layer
from model.compute import Compute
from model.dropout import Noise, dropout


class RecurrentEncoder(nn.Module):
    config: Seq2SeqConfig
    compute: Compute

    @nn.compact
    def __call__(self, x_BSD: jax.Array, segments_BS: jax.Array, noise: Noise | None) -> tuple[jax.Array, jax.Array]:
        """The annotations h̄; and the same, zeroed but where a direction ends, which sum to a sequence's summary."""
        config, cell = self.config, CELLS[self.config.cell]
        width = config.width // 2 if config.bidirectional else config.width
        blank = cell.blank(len(x_BSD), width)
        is_first_BS = jnp.diff(segments_BS, axis=1, prepend=-1) != 0
        is_last_BS = jnp.diff(segments_BS, axis=1, append=-1) != 0
        for index in range(config.encoder_layers):
            x_BSD = dropout(x_BSD, noise, (*self.path, str(index)))
            directions = [Layer(cell, width, self.compute, name=f"forward_{index}")(x_BSD, is_first_BS, blank)[0]]
            if config.bidirectional:
                backward = Layer(cell, width, self.compute, name=f"backward_{index}")
                directions.append(backward(x_BSD[:, ::-1], is_last_BS[:, ::-1], blank)[0][:, ::-1])
            x_BSD = jnp.concatenate(directions, axis=-1)
        ends_BSD = jnp.where(jnp.arange(config.width) < width, is_last_BS[..., None], is_first_BS[..., None])
        return x_BSD, jnp.where(ends_BSD, x_BSD, 0)

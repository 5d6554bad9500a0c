"""The recurrent language model of Mikolov et al. (2010), stacked and regularised as in Zaremba et al. (2014)."""

from typing import Any

import flax.linen as nn
import jax

from configs.baselines import RecurrentConfig
from model.baselines.carrying import Carrying
from model.baselines.cells import CELLS, State
from model.baselines.layer import Layer
from model.dropout import dropout, noise_in
from model.sequences import Sequences
from model.stack import Chance
from model.token_model import TokenModel


class RecurrentModel(TokenModel, Carrying):
    config: RecurrentConfig

    is_sequential = True

    def setup(self) -> None:
        super().setup()
        config = self.config
        self.layers = [Layer(CELLS[config.cell], config.width, self.compute) for _ in range(config.decoder_layers)]

    def outputs(self, source: Any, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        """Dropout is on the way up through the layers, and never on the way through time."""
        noise, states = noise_in(chance), {}
        x_BTD = dropout(self.embed("target", target.tokens).astype(self.compute.dtype), noise, self.path)
        real_BT = target.segments > 0
        for name, layer in zip(self.blank(0), self.layers, strict=True):
            x_BTD, states[name] = layer(x_BTD, target.positions == 0, carry[name], None if noise else real_BT)
            x_BTD = dropout(x_BTD, noise, layer.path)
        return x_BTD, states

    @nn.nowrap
    def blank(self, rows: int) -> dict[str, State]:
        config = self.config
        return {f"layer_{n}": CELLS[config.cell].blank(rows, config.width) for n in range(config.decoder_layers)}

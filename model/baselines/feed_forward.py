"""The neural probabilistic language model of Bengio et al. (2003), without its optional direct connections."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.baselines import FeedForwardConfig
from model.baselines.carrying import Carrying
from model.baselines.contexts import NONE, contexts, no_context
from model.dropout import dropout, noise_in
from model.linear import Linear
from model.sequences import Sequences
from model.stack import Chance
from model.token_model import TokenModel


class FeedForwardModel(TokenModel, Carrying):
    """softmax(b + U tanh(d + H x)), where x is made of the embeddings of the last n - 1 tokens."""

    config: FeedForwardConfig

    def setup(self) -> None:
        super().setup()
        self.hidden = Linear(self.config.width)

    def outputs(self, source: Any, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        contexts_BTC, carry = contexts(target, carry)
        is_token_BTC1, noise = contexts_BTC[..., None] != NONE, noise_in(chance)
        x_BTCE = jnp.where(is_token_BTC1, self.embed("target", jnp.maximum(contexts_BTC, 0)), 0)
        if self.config.combine == "average":
            x_BTE = x_BTCE.sum(axis=2) / is_token_BTC1.sum(axis=2)
        else:
            x_BTE = x_BTCE.reshape(*target.tokens.shape, -1)
        hidden_BTD = jnp.tanh(self.hidden(dropout(x_BTE.astype(self.compute.dtype), noise, self.path)))
        return dropout(hidden_BTD, noise, self.hidden.path), carry

    @nn.nowrap
    def blank(self, rows: int) -> jax.Array:
        return no_context(rows, self.config.order - 1)

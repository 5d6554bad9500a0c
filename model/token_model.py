"""What neural models from tokens to tokens share: embeddings, the softmax's logits (section 3.4) and the loss."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from configs.models import TokenConfig
from model.dropout import Noise
from model.embedding import Embedding
from model.family import Family
from model.kernels.chunked_loss import Layer, summed_losses
from model.kernels.cross_entropy import Losses, lean_cross_entropy, plain_cross_entropy
from model.linear import Linear
from model.sequences import Sequences
from model.stack import Chance


class TokenModel(Family):
    config: TokenConfig

    table_roles: ClassVar[tuple[str, ...]] = ("target", "output")
    has_output_bias: ClassVar[bool] = True

    def setup(self) -> None:
        config, names = self.config, self.table_names()
        inputs = {name for role, name in names.items() if role != "output"}
        tables = {
            name: Embedding(
                self.vocab_size, config.d_embedding, config.freeze_word_vectors and name in inputs, name=name
            )
            for name in dict.fromkeys(names.values())
        }
        self.tables = {role: tables[name] for role, name in names.items()}
        self.to_embedding = Linear(config.d_embedding)
        self.bias_V = (
            self.param("output_bias", nn.initializers.zeros, self.vocab_size) if self.has_output_bias else None
        )

    def __call__(self, source: Sequences | None, target: Sequences, chance: Chance = None) -> jax.Array:
        """Logits [B, T, V] for the token after each of `target`, which the caller has shifted right."""
        return self.logits(self.outputs(source, target, chance, self.blank(len(target.tokens)))[0])

    def outputs(self, source: Any, target: Sequences, chance: Chance, carry: Any) -> tuple[jax.Array, Any]:
        """The last layer's vector for each of `target`, and the new carry."""
        raise NotImplementedError

    def losses(
        self,
        source: Sequences | None,
        target: Sequences,
        labels_BT: jax.Array,
        smoothing: Any,
        noise: Noise,
        carry: Any,
    ) -> tuple[Losses, Any]:
        """The smoothed loss and the negative log-likelihood, each summed over the target's tokens."""
        x_BTD, carry = self.outputs(source, target, noise, carry)
        return self.summed_losses(x_BTD, labels_BT, target.segments > 0, smoothing), carry

    def summed_losses(self, x_BTD: jax.Array, labels_BT: jax.Array, real_BT: jax.Array, smoothing: Any) -> Losses:
        if self.compute.attention == "plain":
            smoothed_BT, nll_BT = plain_cross_entropy(self.logits(x_BTD), labels_BT, smoothing)
            return smoothed_BT.sum(where=real_BT), nll_BT.sum(where=real_BT)
        x_NE, most = self.for_softmax(x_BTD.reshape(real_BT.size, -1)), self.compute.most_logits
        return summed_losses(x_NE, self.output_layer(), labels_BT.ravel(), real_BT.ravel(), smoothing, most)

    def token_losses(
        self, source: Sequences | None, target: Sequences, labels_BT: jax.Array, chance: Chance, carry: Any
    ) -> tuple[jax.Array, Any]:
        x_BTD, carry = self.outputs(source, target, chance, carry)
        return lean_cross_entropy(self.logits(x_BTD), labels_BT, 0.0)[1], carry

    def embed(self, role: str, tokens: jax.Array) -> jax.Array:
        return jnp.take(self.tables[role](), tokens, axis=0)

    def logits(self, x_BTD: jax.Array) -> jax.Array:
        x_BTE, (table_VE, bias_V) = self.for_softmax(x_BTD), self.output_layer()
        logits_BTV = jnp.einsum("BTE,VE->BTV", x_BTE, table_VE.astype(x_BTE.dtype), preferred_element_type=jnp.float32)
        return logits_BTV if bias_V is None else logits_BTV + bias_V

    @nn.nowrap
    def output_layer(self) -> Layer:
        return self.tables["output"](), self.bias_V

    @nn.nowrap
    def table_names(self) -> dict[str, str]:
        """The name of each role's table among the parameters."""
        return {role: "embedding" if self.config.tie_embeddings else f"{role}_embedding" for role in self.table_roles}

    @nn.nowrap
    def with_word_vectors(self, params: Any, vectors_VE: np.ndarray) -> Any:
        """Initial `params`, in which input tokens have these vectors, where they are not NaN."""
        found_V, tables = ~np.isnan(vectors_VE[:, 0]), {}
        for name in {name for role, name in self.table_names().items() if role != "output"}:
            key = "vectors" if self.config.freeze_word_vectors else "embedding"
            # The others start at the same size.
            random_VE = params[name][key] * np.sqrt(np.square(vectors_VE[found_V]).sum(axis=1).mean())
            tables[name] = {key: np.where(found_V[:, None], vectors_VE, random_VE)}
            tables[name] |= {"frozen": found_V.astype(np.float32)} if self.config.freeze_word_vectors else {}
        return params | tables

    @nn.nowrap
    def for_softmax(self, x: jax.Array) -> jax.Array:
        config = self.config
        x = x if x.shape[-1] == config.d_embedding else self.to_embedding(x)
        return x * config.d_embedding**-0.5 if config.word_vectors and config.tie_embeddings else x

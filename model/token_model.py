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
from model.kernels.cross_entropy import lean_cross_entropy
from model.linear import Linear
from model.losses import Losses, Objective, Passes, cross_entropy, r_drop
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
        objective: Objective,
        noise: Noise,
        carry: Any,
    ) -> tuple[Losses, Any]:
        """Each summed over the target's tokens. R-Drop's second pass is more rows of the same batch."""
        rows, inputs, passes = len(labels_BT), (source, target, carry), 2 if objective.r_drop else 1
        if objective.r_drop:
            inputs, noise = jax.tree.map(lambda x: jnp.concatenate([x, x]), inputs), noise.for_two_passes()
        x_BTD, carry = self.outputs(inputs[0], inputs[1], noise, inputs[2])
        losses = self.summed_losses(tuple(jnp.split(x_BTD, passes)), labels_BT, target.segments > 0, objective)
        return losses, jax.tree.map(lambda x: x[:rows], carry)

    def summed_losses(self, x_BTD: Passes, labels_BT: jax.Array, real_BT: jax.Array, objective: Objective) -> Losses:
        if self.compute.attention != "plain":
            x_NE, most = tuple(self.for_softmax(x.reshape(real_BT.size, -1)) for x in x_BTD), self.compute.most_logits
            return summed_losses(x_NE, self.output_layer(), labels_BT.ravel(), real_BT.ravel(), objective, most)
        if objective.r_drop:
            minimised_BT, nll_BT = r_drop(tuple(map(self.logits, x_BTD)), labels_BT, *objective)
        else:
            minimised_BT, nll_BT = cross_entropy(self.logits(x_BTD[0]), labels_BT, objective.smoothing)
        return minimised_BT.sum(where=real_BT), nll_BT.sum(where=real_BT)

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
        if self.config.tie_embeddings:
            return dict.fromkeys(self.table_roles, "embedding")
        if self.config.has_one_input_table:
            return {role: "output_embedding" if role == "output" else "input_embedding" for role in self.table_roles}
        return {role: f"{role}_embedding" for role in self.table_roles}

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

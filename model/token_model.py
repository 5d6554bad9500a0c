"""What models from tokens to tokens share: embeddings and the softmax's logits (section 3.4), and a decoder."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from configs.models import DecoderConfig
from model.compute import Compute
from model.decoder import Decoder, DecoderState
from model.dropout import Noise
from model.encoding import Encoding, Own, make_encoding
from model.kernels.chunked_loss import summed_losses
from model.kernels.cross_entropy import Losses, plain_cross_entropy
from model.positions.base import Site
from model.sequences import Sequences
from model.stack import Chance


class Lengths(NamedTuple):
    """In tokens: the longest source and target in training, and the longest that the data settings allow on a side."""

    source: int  # 0 if the task has no source.
    target: int
    allowed: int


class TokenModel(nn.Module):
    config: DecoderConfig
    vocab_size: int
    lengths: Lengths
    compute: Compute = Compute()
    own_positions: Own = ()

    table_roles: ClassVar[tuple[str, ...]] = ("target", "output")

    def setup(self) -> None:
        # After scaling by √width, a token's vector is of the same size as its sinusoids.
        start, tied = nn.initializers.normal(self.config.width**-0.5), self.config.tie_embeddings
        names = {role: "embedding" if tied else f"{role}_embedding" for role in self.table_roles}
        tables = {
            name: nn.Embed(self.vocab_size, self.config.width, embedding_init=start, name=name)
            for name in dict.fromkeys(names.values())
        }
        self.tables = {role: tables[name] for role, name in names.items()}
        self.decoder = Decoder(self.config, self.compute, self.encodings()["decoder"])

    def __call__(self, source: Sequences | None, target: Sequences, chance: Chance = None) -> jax.Array:
        """Logits [B, T, V] for the token after each of `target`, which the caller has shifted right."""
        return self.logits(self.outputs(source, target, chance))

    def outputs(self, source: Any, target: Sequences, chance: Chance) -> jax.Array:
        """The decoder's last vector for each of `target`."""
        raise NotImplementedError

    def losses(
        self, source: Sequences | None, target: Sequences, labels_BT: jax.Array, smoothing: Any, noise: Noise
    ) -> Losses:
        """The smoothed loss and the negative log-likelihood, each summed over the target's tokens."""
        x_BTD, real_BT = self.outputs(source, target, noise), target.segments > 0
        if self.compute.attention == "plain":
            smoothed_BT, nll_BT = plain_cross_entropy(self.logits(x_BTD), labels_BT, smoothing)
            return smoothed_BT.sum(where=real_BT), nll_BT.sum(where=real_BT)
        x_ND, table_VD = x_BTD.reshape(real_BT.size, -1), self.tables["output"].embedding
        return summed_losses(x_ND, table_VD, labels_BT.ravel(), real_BT.ravel(), smoothing, self.compute.most_logits)

    def extend(
        self, state: DecoderState, tokens_BN: jax.Array, parents_BN: jax.Array
    ) -> tuple[jax.Array, DecoderState]:
        x_BND, state = self.decoder.extend(state, self.embed("target", tokens_BN), parents_BN)
        return self.logits(x_BND), state

    def embed(self, role: str, tokens: jax.Array) -> jax.Array:
        return self.tables[role](tokens) * (self.config.width**0.5 if self.config.scale_embeddings else 1.0)

    def logits(self, x_BTD: jax.Array) -> jax.Array:
        table_VD = self.tables["output"].embedding.astype(x_BTD.dtype)
        return jnp.einsum("BTD,VD->BTV", x_BTD, table_VD, preferred_element_type=jnp.float32)

    @nn.nowrap
    def encodings(self) -> dict[str, Encoding]:
        """Each stack's positional encoding, by the stack's name."""
        raise NotImplementedError

    @nn.nowrap
    def make_encoding(self, spec: str, layers: int, causal: bool, trained_length: int, max_length: int) -> Encoding:
        c = self.config
        site = Site(c.width, c.heads, c.key_heads, c.d_k, c.d_v, layers, causal, trained_length, max_length)
        return make_encoding(spec, site, self.own_positions)

    @nn.nowrap
    def constrain(self, params: Any) -> Any:
        """Clamps the parameters for which a positional encoding declares limits."""
        limits = {stack: encoding.position.limits for stack, encoding in self.encodings().items()}

        def clamp(path: tuple[Any, ...], x: jax.Array) -> jax.Array:
            stack, owner, name = path[0].key, path[1].key, path[-1].key
            return jnp.clip(x, *limits[stack][name]) if owner.startswith("position_") and name in limits[stack] else x

        return jax.tree.map_with_path(clamp, params)

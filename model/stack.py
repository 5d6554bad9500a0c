"""What the encoder and the decoder share: positions, N blocks, and the last norm of a pre-norm model."""

from collections.abc import Sequence

import flax.linen as nn
import jax

from configs.schema import TransformerConfig
from model.block import Block, Source, layer_norm
from model.cache import Cache
from model.compute import Compute
from model.dropout import Noise, dropout
from model.positions import make_position
from model.positions.base import Site


class Stack(nn.Module):
    config: TransformerConfig
    compute: Compute
    depth: int
    position_spec: str
    site: Site

    def setup(self) -> None:
        self.position = make_position(self.position_spec, self.site)
        if not self.position.layer_shared:
            self.layer_positions = [make_position(self.position_spec, self.site) for _ in range(self.depth)]
        self.layers = [Block(self.config, self.compute) for _ in range(self.depth)]
        self.norm = layer_norm(self.compute)

    def run(
        self,
        x_BTD: jax.Array,
        positions_BT: jax.Array,
        mask_BTS: jax.Array,
        noise: Noise | None,
        sources: Sequence[Source] = (),
        caches: Sequence[Cache] = (),
    ) -> tuple[jax.Array, tuple[Cache, ...]]:
        """`sources` and `caches` have an entry for each layer, or none."""
        x_BTD = dropout(self.position.embed(x_BTD, positions_BT).astype(self.compute.dtype), noise, self.path)
        written = []
        for index, layer in enumerate(self.layers):
            encoding = self.position if self.position.layer_shared else self.layer_positions[index]
            source, cache = sources[index] if sources else None, caches[index] if caches else None
            x_BTD, cache = layer(x_BTD, positions_BT, mask_BTS, encoding, noise, source, cache)
            if cache is not None:
                written.append(cache)
        return self.norm(x_BTD) if self.config.norm == "pre" else x_BTD, tuple(written)
